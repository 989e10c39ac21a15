use std::sync::{Arc, Mutex};

use crate::parse::Request;

type Hook = Box<dyn Fn() -> bool + Send>;

static HOOKS: Mutex<Vec<Hook>> = Mutex::new(Vec::new());

/// The leak: the closure keeps the whole request, and nothing ever removes it.
pub fn on_change(request: Arc<Request>) {
    let hook = Box::new(move || request.body.starts_with(b"x"));
    HOOKS.lock().unwrap().push(hook);
}

pub fn notify() -> usize {
    HOOKS.lock().unwrap().iter().filter(|hook| hook()).count()
}
