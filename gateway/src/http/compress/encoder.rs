//! Streaming compressors for the three content codings.

use std::io::{self, Write};
use std::mem::take;

use bytes::Bytes;

/// A middle level in all three codings: most of the gain for little CPU time.
const LEVEL: u8 = 5;
const BROTLI_BUFFER: usize = 4096;
/// A window of 512 KiB.
const BROTLI_WINDOW_BITS: u32 = 19;

pub struct Encoder(Compressor);

enum Compressor {
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    /// `None` once the stream has ended, because ending it consumes the writer.
    Brotli(Option<Box<brotli::CompressorWriter<Vec<u8>>>>),
}

impl Encoder {
    pub(super) fn gzip() -> Self {
        Self(Compressor::Gzip(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(LEVEL.into()))))
    }

    pub(super) fn zstd() -> io::Result<Self> {
        Ok(Self(Compressor::Zstd(zstd::Encoder::new(Vec::new(), LEVEL.into())?)))
    }

    pub(super) fn brotli() -> Self {
        let writer = brotli::CompressorWriter::new(Vec::new(), BROTLI_BUFFER, LEVEL.into(), BROTLI_WINDOW_BITS);
        Self(Compressor::Brotli(Some(Box::new(writer))))
    }

    /// Takes the next chunk and returns the output that is ready, which may be empty before the last chunk.
    pub(crate) fn compress(&mut self, input: &[u8], is_last: bool) -> io::Result<Bytes> {
        let output = match &mut self.0 {
            Compressor::Gzip(writer) => {
                writer.write_all(input)?;
                if is_last {
                    writer.try_finish()?;
                }
                take(writer.get_mut())
            }
            Compressor::Zstd(writer) => {
                writer.write_all(input)?;
                if is_last {
                    writer.do_finish()?;
                }
                take(writer.get_mut())
            }
            Compressor::Brotli(open) => {
                let mut writer = open.take().ok_or(io::ErrorKind::BrokenPipe)?;
                writer.write_all(input)?;
                if is_last { writer.into_inner() } else { take(open.insert(writer).get_mut()) }
            }
        };
        Ok(output.into())
    }
}
