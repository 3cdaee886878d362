//! A loop's passages: found by handle or by tuple, and attended to when they change or their time comes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use margay_model::Side;
use margay_tcp::{Pool, Timer, Wheel};
use slab::Slab;

use super::conversation::Turn;
use super::crossing::{Crossing, Next};
use super::wire::Tuple;
use super::{News, Passage, Returned};

const MOST_PASSAGES: usize = 1 << 20;
/// An IPS that dropped a flow drops our resets too, and then any flow on that tuple until it forgets the first.
/// Suricata does so after ten minutes.
const SHUN_TIME: Duration = Duration::from_secs(600);
const MOST_SHUNNED: usize = 16 << 10;
const FIRST_MOVED_PORT: u16 = 1024;
const PORT_TRIES: usize = 256;

pub struct Table {
    entries: Slab<Entry>,
    by_tuple: HashMap<Tuple, Passage>,
    serial: u64,
    touched: Vec<usize>,
    with_news: VecDeque<Passage>,
    timers: Wheel<usize>,
    shunned: HashSet<Tuple>,
    shunned_until: VecDeque<(Instant, Tuple)>,
}

pub struct Entry {
    pub crossing: Crossing,
    pub tuple: Tuple,
    owner: u64,
    serial: u64,
    timer: Option<(Instant, Timer)>,
    is_touched: bool,
    has_news: bool,
    told_released: bool,
}

impl Table {
    pub fn new(now: Instant) -> Table {
        Table {
            entries: Slab::new(),
            by_tuple: HashMap::new(),
            serial: 0,
            touched: Vec::new(),
            with_news: VecDeque::new(),
            timers: Wheel::new(now),
            shunned: HashSet::new(),
            shunned_until: VecDeque::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// `wanted`, or the same with another port for the client.
    pub fn free_tuple(&mut self, wanted: Tuple, random: &mut fastrand::Rng, now: Instant) -> Option<Tuple> {
        while let Some((_, tuple)) = self.shunned_until.pop_front_if(|(until, _)| *until <= now) {
            self.shunned.remove(&tuple);
        }
        let is_taken = |tuple: Tuple| self.by_tuple.contains_key(&tuple) || self.shunned.contains(&tuple);
        let moved = (0..PORT_TRIES).map(|_| Tuple { client_port: random.u16(FIRST_MOVED_PORT..), ..wanted });
        std::iter::once(wanted)
            .chain(moved)
            .find(|&tuple| tuple != tuple.reversed() && !is_taken(tuple) && !is_taken(tuple.reversed()))
            .filter(|_| self.entries.len() < MOST_PASSAGES)
    }

    pub fn insert(&mut self, tuple: Tuple, owner: u64, crossing: Crossing) -> Passage {
        self.serial += 1;
        let serial = self.serial;
        let (timer, is_touched, has_news, told_released) = (None, false, false, false);
        let entry = Entry { crossing, tuple, owner, serial, timer, is_touched, has_news, told_released };
        let passage = Passage { index: self.entries.insert(entry), serial };
        self.by_tuple.insert(tuple, passage);
        self.touch(passage.index);
        passage
    }

    /// Unless it is closed.
    pub fn get(&self, passage: Passage) -> Option<&Entry> {
        self.entries.get(passage.index).filter(|entry| entry.serial == passage.serial && !entry.crossing.is_closed())
    }

    pub fn change(&mut self, passage: Passage, change: impl FnOnce(&mut Crossing)) {
        if self.get(passage).is_some() {
            change(&mut self.entries[passage.index].crossing);
            self.touch(passage.index);
        }
    }

    /// Even if it is closed: its last frames are still to cross.
    pub fn change_at(&mut self, tuple: Tuple, change: impl FnOnce(&mut Crossing)) {
        if let Some(&Passage { index, .. }) = self.by_tuple.get(&tuple) {
            change(&mut self.entries[index].crossing);
            self.touch(index);
        }
    }

    pub fn change_all(&mut self, mut change: impl FnMut(&mut Crossing)) {
        for index in self.entries.iter().map(|(index, _)| index).collect::<Vec<_>>() {
            change(&mut self.entries[index].crossing);
            self.touch(index);
        }
    }

    pub fn read(&mut self, passage: Passage, from: Side, pool: &mut Pool) -> Returned {
        if self.get(passage).is_none() {
            return Returned::Nothing;
        }
        let returned = self.entries[passage.index].crossing.read(from, pool);
        if matches!(returned, Returned::Data(_)) {
            // The window may have opened.
            self.touch(passage.index);
        }
        returned
    }

    /// Returns when there will be more to do.
    pub fn attend(&mut self, turn: &mut Turn<'_, '_>) -> Option<Instant> {
        while let Some(index) = self.timers.expire(turn.now) {
            self.entries[index].timer = None;
            self.touch(index);
        }
        let mut touched = std::mem::take(&mut self.touched);
        for index in touched.drain(..) {
            let entry = &mut self.entries[index];
            entry.is_touched = false;
            match entry.crossing.attend(turn) {
                Next::At(due) => {
                    // A timer that is early costs one idle visit, which is less than moving it at every turn.
                    if let Some(due) = due.filter(|due| entry.timer.is_none_or(|(set, _)| *due < set))
                        && let Some((_, late)) = entry.timer.replace((due, self.timers.set(due, index)))
                    {
                        self.timers.cancel(late);
                    }
                    self.gather_news(index);
                }
                Next::Forget => self.forget(index, turn.now),
            }
        }
        self.touched = touched;
        self.timers.next()
    }

    pub fn has_news(&self) -> bool {
        !self.with_news.is_empty()
    }

    pub fn news(&mut self) -> Option<News> {
        while let Some(passage) = self.with_news.pop_front() {
            if self.get(passage).is_some() {
                let entry = &mut self.entries[passage.index];
                entry.has_news = false;
                let is_new = entry.crossing.is_released() && !std::mem::replace(&mut entry.told_released, true);
                return Some(if is_new { News::Released(entry.owner) } else { News::Ready(entry.owner) });
            }
        }
        None
    }

    fn touch(&mut self, index: usize) {
        if !std::mem::replace(&mut self.entries[index].is_touched, true) {
            self.touched.push(index);
        }
        self.gather_news(index);
    }

    fn gather_news(&mut self, index: usize) {
        let entry = &mut self.entries[index];
        if entry.crossing.take_news() && !entry.crossing.is_closed() && !std::mem::replace(&mut entry.has_news, true) {
            self.with_news.push_back(Passage { index, serial: entry.serial });
        }
    }

    fn forget(&mut self, index: usize, now: Instant) {
        let Entry { crossing, tuple, timer, .. } = self.entries.remove(index);
        self.by_tuple.remove(&tuple);
        if let Some((_, timer)) = timer {
            self.timers.cancel(timer);
        }
        if crossing.is_tainted() {
            if self.shunned_until.len() == MOST_SHUNNED
                && let Some((_, oldest)) = self.shunned_until.pop_front()
            {
                self.shunned.remove(&oldest);
            }
            self.shunned.insert(tuple);
            self.shunned_until.push_back((now + SHUN_TIME, tuple));
        }
    }
}
