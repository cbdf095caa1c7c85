use pingora::http::ResponseHeader;
use tokio::fs::File;
use tokio::io::Take;

use crate::app::http::Request;
pub use crate::app::route::files::Root;

pub struct FileAnswer {
    pub head: ResponseHeader,
    pub body: Option<Take<File>>,
}

impl Root {
    pub async fn serve(&self, request: &Request<'_>, path: &str) -> Option<FileAnswer> {
        let file = self.respond(request, path).await?;
        let mut head = ResponseHeader::build(file.status, None).ok()?;
        file.headers.into_iter().try_for_each(|(name, value)| head.insert_header(name, value)).ok()?;
        Some(FileAnswer { head, body: file.body })
    }
}
