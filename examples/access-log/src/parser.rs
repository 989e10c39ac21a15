//! From `192.0.2.1 GET /search?q=heap 200` to a [`Request`].

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub client: String,
    pub path: String,
    pub query: Vec<(String, String)>,
    pub status: u16,
}

/// Skips lines that are not requests.
pub fn parse_log(log: &str) -> Vec<Request> {
    let mut requests = Vec::new();
    for line in log.lines() {
        if let Some(request) = parse_line(line) {
            requests.push(request);
        }
    }
    requests
}

pub fn parse_line(line: &str) -> Option<Request> {
    let fields: Vec<&str> = line.split(' ').collect();
    let [client, _method, target, status] = fields[..] else { return None };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let client = client.to_owned();
    let path = percent_decode(path);
    Some(Request { client, path, query: parse_query(query), status: status.parse().ok()? })
}

/// Reads only the status, and allocates nothing.
pub fn status_of(line: &str) -> Option<u16> {
    line.rsplit(' ').next()?.parse().ok()
}

fn parse_query(query: &str) -> Vec<(String, String)> {
    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (percent_decode(key), percent_decode(value))).collect()
}

fn percent_decode(text: &str) -> String {
    let mut decoded = String::new();
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let escaped = rest.strip_prefix('%').and_then(|hex| u8::from_str_radix(hex.get(..2)?, 16).ok());
        decoded.push(escaped.map_or(next, char::from));
        rest = &rest[escaped.map_or(next.len_utf8(), |_| 3)..];
    }
    decoded
}
