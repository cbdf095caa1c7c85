//! Streaming compressors for the three content codings.

use std::io::{self, Write};
use std::mem::take;

use bytes::Bytes;

use super::Coding;

/// A middle level in all three codings: most of the gain for little CPU time.
const LEVEL: u8 = 5;
/// A window of 512 KiB.
const WINDOW_BITS: u32 = 19;
/// A stream keeps its encoder for as long as its client takes, so it gets smaller tables and a window of 128 KiB.
const STREAM_LEVEL: u8 = 3;
const STREAM_WINDOW_BITS: u32 = 17;
const BROTLI_BUFFER: usize = 4096;

pub struct Encoder(Compressor);

enum Compressor {
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    /// `None` once the stream has ended, because ending it consumes the writer.
    Brotli(Option<Box<brotli::CompressorWriter<Vec<u8>>>>),
}

impl Encoder {
    pub(super) fn new(coding: Coding) -> io::Result<Self> {
        Self::with(coding, LEVEL, WINDOW_BITS)
    }

    /// For a response that is compressed while its client waits.
    pub(crate) fn for_stream(coding: Coding) -> io::Result<Self> {
        Self::with(coding, STREAM_LEVEL, STREAM_WINDOW_BITS)
    }

    /// About the most memory that such an encoder uses.
    pub(super) fn stream_memory(coding: Coding) -> usize {
        if coding == Coding::Gzip { 400 << 10 } else { 1200 << 10 }
    }

    fn with(coding: Coding, level: u8, window_bits: u32) -> io::Result<Self> {
        Ok(Self(match coding {
            Coding::Gzip => {
                Compressor::Gzip(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(level.into())))
            }
            Coding::Zstd => {
                let mut writer = zstd::Encoder::new(Vec::new(), level.into())?;
                writer.window_log(window_bits)?;
                Compressor::Zstd(writer)
            }
            Coding::Brotli => {
                let writer = brotli::CompressorWriter::new(Vec::new(), BROTLI_BUFFER, level.into(), window_bits);
                Compressor::Brotli(Some(Box::new(writer)))
            }
        }))
    }

    /// Returns the output that a decoder needs for all the input so far.
    pub(super) fn flush(&mut self) -> io::Result<Bytes> {
        match &mut self.0 {
            Compressor::Gzip(writer) => writer.flush()?,
            Compressor::Zstd(writer) => writer.flush()?,
            Compressor::Brotli(open) => open.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.flush()?,
        }
        self.compress(b"", false)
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
