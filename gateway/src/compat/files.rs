use std::io::{Seek, SeekFrom};

use pingora::http::ResponseHeader;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, Take};

use crate::app::http::Request;
use crate::app::route::files::FilePart;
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
        let body = file.body.map(|FilePart { mut file, range, .. }| {
            file.seek(SeekFrom::Start(range.start)).map(|_| File::from_std(file).take(range.end - range.start))
        });
        Some(FileAnswer { head, body: body.transpose().ok()? })
    }
}
