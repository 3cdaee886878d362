//! Bytes that were written and are not yet acknowledged.

use std::collections::VecDeque;

use crate::Pool;
use crate::pool::{Buffer, Size};
use crate::units::Offset;

/// The most parts of an emitted payload: only the first buffer is ever small, so 64 KiB lie in no more than these.
pub const MOST_PARTS: usize = 6;

#[derive(Default)]
pub struct Queue {
    /// Each with the offset of its first byte.
    buffers: VecDeque<(Offset, Buffer)>,
    end: Offset,
}

impl Queue {
    pub fn end(&self) -> Offset {
        self.end
    }

    pub fn push(&mut self, mut bytes: &[u8], pool: &mut Pool) {
        self.end += bytes.len() as Offset;
        if let Some((_, last)) = self.buffers.back_mut() {
            bytes = last.fill(bytes);
        }
        while !bytes.is_empty() {
            let least = [Size::Small, Size::Medium].get(self.buffers.len()).copied().unwrap_or(Size::Large);
            let (start, mut buffer) =
                (self.end - bytes.len() as Offset, pool.take(Size::fitting(bytes.len()).max(least)));
            bytes = buffer.fill(bytes);
            self.buffers.push_back((start, buffer));
        }
    }

    pub fn drop_before(&mut self, offset: Offset) {
        if offset >= self.end {
            self.buffers = VecDeque::new();
        }
        while self.buffers.pop_front_if(|(start, buffer)| *start + buffer.len() as Offset <= offset).is_some() {}
    }

    pub fn since(&self, offset: Offset) -> impl Iterator<Item = &[u8]> {
        self.buffers.iter().filter_map(move |(start, buffer)| buffer.bytes().get((offset - start).max(0) as usize..))
    }

    /// The bytes between two offsets that are at most 64 KiB apart.
    pub fn parts<'a, 'b>(
        &'a self,
        mut from: Offset,
        to: Offset,
        out: &'b mut [&'a [u8]; MOST_PARTS],
    ) -> &'b [&'a [u8]] {
        let first = self.buffers.partition_point(|(start, _)| *start <= from).saturating_sub(1);
        let mut count = 0;
        for (part, (start, buffer)) in out.iter_mut().zip(self.buffers.range(first..)) {
            let end = to.min(start + buffer.len() as Offset);
            if end <= from {
                break;
            }
            *part = &buffer.bytes()[(from - start) as usize..(end - start) as usize];
            (from, count) = (end, count + 1);
        }
        &out[..count]
    }
}
