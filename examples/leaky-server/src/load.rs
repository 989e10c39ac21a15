//! Clients on loopback. One request in ten logs in, and each of the others asks for a new page.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::Instant;

const CLIENTS: u32 = 8;
const REQUESTS_PER_LOGIN: u32 = 10;
/// The status, one header, a blank line and the body.
const RESPONSE_LINES: usize = 4;

/// Returns how many requests were answered.
async fn client(port: u16, id: u32, (start, end): (Instant, Instant), rate: Option<u16>) -> io::Result<u32> {
    let mut stream = BufReader::new(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?);
    let (mut count, mut response) = (0, String::new());
    while Instant::now() < end {
        let number = count * CLIENTS + id;
        if let Some(rate) = rate {
            tokio::time::sleep_until(start + Duration::from_secs(number.into()) / rate.into()).await;
        }
        let path = if number.is_multiple_of(REQUESTS_PER_LOGIN) {
            "login".into()
        } else {
            format!("page/{number:010}")
        };
        let request = format!("GET /{path} HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n");
        stream.write_all(request.as_bytes()).await?;
        response.clear();
        for _ in 0..RESPONSE_LINES {
            if stream.read_line(&mut response).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        count += 1;
    }
    Ok(count)
}

pub async fn run(port: u16, time: Duration, rate: Option<u16>) -> io::Result<()> {
    // The server may be starting at the same time.
    let give_up = Instant::now() + time;
    while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err() && Instant::now() < give_up {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let start = Instant::now();
    let clients: Vec<_> =
        (0..CLIENTS).map(|id| tokio::spawn(client(port, id, (start, start + time), rate))).collect();
    let mut requests = 0;
    for client in clients {
        requests += client.await??;
    }
    println!("{:.0} requests a second", f64::from(requests) / start.elapsed().as_secs_f64());
    Ok(())
}
