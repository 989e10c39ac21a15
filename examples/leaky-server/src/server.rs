//! `GET /page/NAME` goes through the cache, and `GET /login` opens a session.

use std::collections::{HashMap, LinkedList, VecDeque};
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const CACHED_PAGES: usize = 2_000;
const PAGE_BYTES: usize = 16_000;

/// With its two links, an entry of the list takes 2,000 bytes.
type Session = [u8; 1_984];

#[derive(Default)]
struct State {
    pages: HashMap<String, Vec<u8>>,
    oldest_first: VecDeque<String>,
    sessions: LinkedList<Session>,
}

impl State {
    /// The leak: nothing ever takes a session off the list.
    fn log_in(&mut self) -> String {
        self.sessions.push_back([1; _]);
        format!("session {}\n", self.sessions.len())
    }

    fn page(&mut self, name: &str) -> String {
        if !self.pages.contains_key(name) {
            if self.oldest_first.len() == CACHED_PAGES {
                self.oldest_first.pop_front().map(|oldest| self.pages.remove(&oldest));
            }
            self.pages.insert(name.to_owned(), render(name));
            self.oldest_first.push_back(name.to_owned());
        }
        format!("{name} has {} bytes\n", self.pages[name].len())
    }
}

fn render(name: &str) -> Vec<u8> {
    vec![name.len() as u8 | 1; PAGE_BYTES]
}

/// The lines of the next request's head; none once the client has gone.
async fn read_head(stream: &mut BufReader<TcpStream>) -> io::Result<Vec<String>> {
    let mut lines = Vec::new();
    loop {
        let mut line = String::new();
        stream.read_line(&mut line).await?;
        if line.trim().is_empty() {
            return Ok(lines);
        }
        lines.push(line);
    }
}

async fn answer(stream: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    while let Some(request) = read_head(&mut stream).await?.first() {
        let (status, body) = {
            let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
            let path = request.split(' ').nth(1).unwrap_or_default();
            match path.strip_prefix("/page/") {
                Some(name) => ("200 OK", state.page(name)),
                None if path == "/login" => ("200 OK", state.log_in()),
                None => ("404 Not Found", "no such page\n".to_owned()),
            }
        };
        let response = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(response.as_bytes()).await?;
    }
    Ok(())
}

pub async fn serve(port: u16) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    println!("listening on {}", listener.local_addr()?);
    let state = Arc::new(Mutex::new(State::default()));
    loop {
        let (stream, _) = listener.accept().await?;
        tokio::spawn(answer(stream, Arc::clone(&state)));
    }
}
