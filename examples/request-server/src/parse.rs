use std::sync::Arc;

pub struct Request {
    pub id: u64,
    pub body: [u8; 4096],
}

impl Request {
    pub fn is_subscription(&self) -> bool {
        self.id.is_multiple_of(20)
    }
}

pub fn request(id: u64) -> Arc<Request> {
    Arc::new(Request { id, body: [b'x'; 4096] })
}
