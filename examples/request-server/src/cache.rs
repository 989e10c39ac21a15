use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use crate::parse::Request;

const CAPACITY: u64 = 2000;

static CACHE: LazyLock<Mutex<HashMap<u64, Arc<Request>>>> = LazyLock::new(Mutex::default);

/// A new request takes the place of an old one, so the cache stops growing.
pub fn remember(request: Arc<Request>) {
    CACHE.lock().unwrap().insert(request.id % CAPACITY, request);
}
