//! Streams a long result in batches, so that a slow reader holds no database connection.

use axum::body::Body;
use futures::{StreamExt, stream};

use crate::{
    db::Id,
    error::{Error, Result},
};

/// `batch` returns the text after an id, and the id to go on from if there may be more.
///
/// An error after the first batch aborts the response, so the client can tell that it is incomplete.
pub(crate) async fn in_batches<F>(start: Id, batch: impl Fn(Id) -> F + Send + 'static) -> Result<Body>
where
    F: Future<Output = Result<(Vec<u8>, Option<Id>)>> + Send + 'static,
{
    let (first, next) = batch(start).await?;
    let rest = stream::try_unfold(next, move |after| {
        let read = after.map(&batch);
        async move {
            match read {
                Some(read) => read.await.map(Some),
                None => Ok(None),
            }
        }
    });
    Ok(Body::from_stream(stream::iter([Ok::<_, Error>(first)]).chain(rest)))
}
