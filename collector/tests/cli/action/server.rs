//! A stand-in for the part of GitHub's API that holds comments, on a loopback port.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

pub const TOKEN: &str = "token-of-the-test";

#[derive(Default)]
pub struct State {
    pub comments: Vec<Value>,
    /// Method and path of each request.
    pub requests: Vec<String>,
    pub is_read_only: bool,
    /// The repository has another name now, so requests under the old one are redirected.
    pub is_renamed: bool,
    /// The next POST is turned away, with a time after which to try again.
    pub is_busy: bool,
    /// In characters; by default, GitHub's.
    pub longest_body: Option<usize>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl State {
    pub fn add(&mut self, author_type: &str, body: &Value) {
        let user = json!({"type": author_type, "login": author_type});
        self.comments.push(json!({"id": self.comments.len(), "user": user, "body": body}));
    }

    /// Status, further header lines, and body.
    fn answer(&mut self, url: &str, method: &str, target: &str, body: &Value) -> (u16, String, Value) {
        if let Some(rest) = target.strip_prefix("/repos/owner/name").filter(|_| self.is_renamed) {
            let status = if method == "GET" { 301 } else { 307 };
            return (
                status,
                format!("location: {url}/repositories/1{rest}\r\n"),
                json!({"message": "Moved"}),
            );
        } else if method == "POST" && std::mem::take(&mut self.is_busy) {
            return (
                403,
                "retry-after: 1\r\n".into(),
                json!({"message": "You have exceeded a secondary rate limit"}),
            );
        }
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let number =
            |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.parse::<usize>().ok());
        let is_list =
            ["/repos/owner/name/issues/7/comments", "/repositories/1/issues/7/comments"].contains(&path);
        let id =
            path.strip_prefix("/repos/owner/name/issues/comments/").map(|id| id.parse::<usize>().unwrap());
        let is_too_long =
            body.as_str().is_some_and(|text| text.chars().count() > self.longest_body.unwrap_or(65_536));
        let (status, reply) = match (method, id) {
            ("GET", _) if is_list => {
                let (size, page) = (number("per_page=").unwrap_or(30).min(100), number("page=").unwrap_or(1));
                let link = |to, rel| {
                    format!(
                        "<{url}/repositories/1/issues/7/comments?per_page={size}&page={to}>; rel=\"{rel}\""
                    )
                };
                let next =
                    (page * size < self.comments.len()).then(|| format!(", {}", link(page + 1, "next")));
                let header = format!("link: {}{}\r\n", link(1, "first"), next.unwrap_or_default());
                return (
                    200,
                    header,
                    self.comments.iter().skip((page - 1) * size).take(size).cloned().collect(),
                );
            }
            _ if self.is_read_only || path == "/user" => {
                (403, json!({"message": "Resource not accessible by integration"}))
            }
            _ if is_too_long => {
                (422, json!({"message": "Validation Failed", "errors": [{"message": "Body is too long"}]}))
            }
            ("POST", _) if is_list => {
                self.add("Bot", body);
                (201, json!({}))
            }
            ("PATCH", Some(id)) => {
                self.comments[id]["body"] = body.clone();
                (200, json!({}))
            }
            _ => (404, json!({"message": "Not Found"})),
        };
        (status, String::new(), reply)
    }
}

fn serve(mut stream: &TcpStream, url: &str, state: &Mutex<State>) {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = vec![0; header("Content-Length: ").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let words: Vec<&str> = head[0].split(' ').collect();

    let mut state = state.lock().unwrap();
    state.requests.push(words[..2].join(" "));
    let (status, headers, reply) = if header("Authorization: Bearer ") == Some(TOKEN) {
        state.answer(url, words[0], words[1], &body["body"])
    } else {
        (401, String::new(), json!({"message": "Bad credentials"}))
    };
    let reply = reply.to_string();
    write!(
        stream,
        "HTTP/1.1 {status} \r\n{headers}content-length: {}\r\nconnection: close\r\n\r\n{reply}",
        reply.len()
    )
    .unwrap();
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let (url, state) = (server.url.clone(), Arc::clone(&server.state));
        std::thread::spawn(move || {
            listener.incoming().for_each(|stream| serve(&stream.unwrap(), &url, &state))
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn last_comment(&self) -> String {
        self.state().comments.last().unwrap()["body"].as_str().unwrap().to_owned()
    }
}
