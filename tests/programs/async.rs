// An async fn whose future is quick to make, and blocks when it is polled.
use std::future::Future;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

struct Nobody;

impl Wake for Nobody {
    fn wake(self: Arc<Self>) {}
}

async fn handle(ms: u64) {
    std::thread::sleep(Duration::from_millis(ms))
}

fn main() {
    let waker = Waker::from(Arc::new(Nobody));

    assert!(Box::pin(handle(3000)).as_mut().poll(&mut Context::from_waker(&waker)).is_ready());
}
