//! Hands out tests in order, but no more of a parallelism group at once than it allows.

use std::collections::{HashMap, VecDeque};
use std::sync::{Condvar, Mutex, PoisonError};

use crate::process::lock;

/// A test's place, and its group if that has a limit.
pub type Ticket = (usize, Option<String>);

struct Group {
    free: usize,
    waiting: VecDeque<Ticket>,
}

pub struct Queue {
    state: Mutex<(VecDeque<Ticket>, HashMap<String, Group>)>,
    freed: Condvar,
}

impl Queue {
    pub fn new(tickets: impl Iterator<Item = Ticket>, limits: &HashMap<String, usize>) -> Self {
        let tickets =
            tickets.map(|(place, group)| (place, group.filter(|name| limits.contains_key(name)))).collect();
        let groups = limits
            .iter()
            .map(|(name, &limit)| (name.clone(), Group { free: limit.max(1), waiting: VecDeque::new() }));
        Self { state: Mutex::new((tickets, groups.collect())), freed: Condvar::new() }
    }

    /// Waits while all that is left belongs to groups that are full.
    pub fn take(&self) -> Option<Ticket> {
        let mut state = lock(&self.state);
        loop {
            let (tickets, groups) = &mut *state;
            while let Some(ticket) = tickets.pop_front() {
                match ticket.1.as_ref().and_then(|name| groups.get_mut(name)) {
                    Some(group) if group.free == 0 => group.waiting.push_back(ticket),
                    group => {
                        group.into_iter().for_each(|group| group.free -= 1);
                        return Some(ticket);
                    }
                }
            }
            if groups.values().all(|group| group.waiting.is_empty()) {
                self.freed.notify_all();
                return None;
            }
            state = self.freed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    pub fn give_back(&self, (_, group): &Ticket) {
        let (tickets, groups) = &mut *lock(&self.state);
        if let Some(group) = group.as_ref().and_then(|name| groups.get_mut(name)) {
            group.free += 1;
            group.waiting.pop_front().into_iter().for_each(|next| tickets.push_front(next));
            self.freed.notify_all();
        }
    }

    pub fn close(&self) {
        *lock(&self.state) = Default::default();
        self.freed.notify_all();
    }
}
