//! A body that one fill writes and any number of clients read, each at its own pace.
//!
//! While the body can still be stored, all of it stays in memory. If it outgrows that, the fill holds one piece at a time
//! and takes the next when every reader has had it.

use std::mem::replace;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::app::http::{Body, BodyBuffer, BodyError, BodySource, Frame, NextFrame, Overflow, Timer};

/// The most that a reader takes at once.
const MAX_FRAME: usize = 64 * 1024;
/// When the readers go piece by piece, those that keep another waiting for this long without reading are cut off.
const STALL_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct SharedBody(Mutex<State>);

/// The fill's end. If it is dropped without [`end`](Self::end), the readers see a body that was cut short.
pub(super) struct Writer {
    pub body: Arc<SharedBody>,
    stall_timer: Timer,
}

struct Reader {
    body: Arc<SharedBody>,
    id: u64,
    has_had_trailers: bool,
}

struct State {
    data: Data,
    /// The position of `data` in the body.
    start: u64,
    /// How many bytes of `data` the readers may have.
    visible: usize,
    /// How the body has ended, and with which trailers.
    end: Option<Result<Option<Vec<u8>>, BodyError>>,
    readers: HashMap<u64, ReaderState>,
    next_id: u64,
    /// Woken when a reader moves or leaves.
    writer: Option<Waker>,
}

enum Data {
    Growing(BodyBuffer),
    Frozen(Bytes),
}

#[derive(Default)]
struct ReaderState {
    position: u64,
    waker: Option<Waker>,
}

impl SharedBody {
    /// Reads from the first byte. `None` if that is gone, or the body has failed.
    pub(super) fn reader(self: &Arc<Self>) -> Option<Body> {
        let state = &mut *self.0.lock();
        if state.start > 0 || matches!(state.end, Some(Err(_))) {
            return None;
        }
        state.next_id += 1;
        state.readers.insert(state.next_id, ReaderState::default());
        Some(Body::new(Box::new(Reader { body: self.clone(), id: state.next_id, has_had_trailers: false })))
    }
}

impl State {
    fn len(&self) -> usize {
        match &self.data {
            Data::Growing(buffer) => buffer.as_slice().len(),
            Data::Frozen(bytes) => bytes.len(),
        }
    }

    /// Lets the readers have all of `data`.
    fn reveal(&mut self) {
        self.visible = self.len();
        self.readers.values_mut().filter_map(|reader| reader.waker.take()).for_each(Waker::wake);
    }

    fn wake_writer(&mut self) {
        self.writer.take().into_iter().for_each(Waker::wake);
    }
}

impl Writer {
    pub(super) fn new(buffer: BodyBuffer) -> Self {
        let (start, visible, end, readers, next_id, writer) = Default::default();
        let state = State { data: Data::Growing(buffer), start, visible, end, readers, next_id, writer };
        Self { body: Arc::new(SharedBody(Mutex::new(state))), stall_timer: Timer::default() }
    }

    /// Adds a piece to the body in memory. The one that completes a body of known `length` is held back until the end.
    pub(super) fn append(&self, piece: &[u8], length: Option<u64>) -> Result<(), Overflow> {
        let state = &mut *self.body.0.lock();
        let Data::Growing(buffer) = &mut state.data else { return Err(Overflow::TooLarge) };
        buffer.extend(piece)?;
        if length != Some(state.len() as u64) {
            state.reveal();
        }
        Ok(())
    }

    /// Everything that was appended.
    pub(super) fn freeze(&self) -> Bytes {
        let data = &mut self.body.0.lock().data;
        let bytes = match replace(data, Data::Frozen(Bytes::new())) {
            Data::Growing(buffer) => buffer.freeze(),
            Data::Frozen(bytes) => bytes,
        };
        *data = Data::Frozen(bytes.clone());
        bytes
    }

    /// Once every reader has had all that is in memory, replaces that with `piece`.
    pub(super) fn poll_replace(&mut self, cx: &mut Context<'_>, piece: &Bytes) -> Poll<()> {
        let state = &mut *self.body.0.lock();
        let end = state.start + state.len() as u64;
        // Reading wakes the writer and clears its waker. So if there is none, a reader has made progress.
        if state.writer.replace(cx.waker().clone()).is_none() {
            self.stall_timer.reset();
        }
        let behind = state.readers.values().filter(|reader| reader.position < end).count();
        if behind > 0 && behind == state.readers.len() {
            return Poll::Pending;
        }
        if behind > 0 {
            ready!(self.stall_timer.poll_elapsed(cx, STALL_TIMEOUT));
            state.readers.retain(|_, reader| reader.position >= end);
        }
        self.stall_timer.reset();
        (state.start, state.data) = (end, Data::Frozen(piece.clone()));
        state.reveal();
        Poll::Ready(())
    }

    /// Ready while nobody is reading.
    pub(super) fn poll_unread(&self, cx: &Context<'_>) -> Poll<()> {
        let state = &mut *self.body.0.lock();
        state.writer = Some(cx.waker().clone());
        if state.readers.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    pub(super) fn end(self, trailers: Option<Vec<u8>>) {
        self.body.0.lock().end = Some(Ok(trailers));
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let state = &mut *self.body.0.lock();
        state.end.get_or_insert(Err(BodyError::Broken));
        state.reveal();
    }
}

impl BodySource for Reader {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let state = &mut *self.body.0.lock();
        let reader = state.readers.get_mut(&self.id).ok_or(BodyError::TimedOut)?;
        let from = (reader.position - state.start) as usize;
        let range = from..state.visible.min(from + MAX_FRAME);
        if range.is_empty() {
            reader.waker = Some(cx.waker().clone());
            let Some(end) = state.end.clone() else { return Poll::Pending };
            return Poll::Ready(Ok(end?.filter(|_| !replace(&mut self.has_had_trailers, true)).map(Frame::Trailers)));
        }
        reader.position += range.len() as u64;
        state.wake_writer();
        Poll::Ready(Ok(Some(Frame::Data(match &state.data {
            Data::Growing(buffer) => Bytes::copy_from_slice(&buffer.as_slice()[range]),
            Data::Frozen(bytes) => bytes.slice(range),
        }))))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let state = &mut *self.body.0.lock();
        state.readers.remove(&self.id);
        state.wake_writer();
    }
}
