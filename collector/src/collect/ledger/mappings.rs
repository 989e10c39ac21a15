//! What each change to a mapping does to the accounts.
//!
//! The memory that one call makes writable is one block, even after parts of it are unmapped or moved. It
//! counts in bytes and in all that follows from live bytes, and never as a call or a free.

use std::ops::Range;

use super::blocks::LiveBlock;
use super::calls::Calls;
use super::mapping_table::{Holder, Mappings, Moving, Piece, State};
use crate::collect::event::RawStack;
use crate::collect::event::mapping::{Change, Mapping};

impl Calls<'_> {
    pub fn count_mapping(&mut self, stack: RawStack, mapping: Mapping) {
        let range = mapping.range();
        match mapping.change {
            change @ (Change::Mapped | Change::Reserved | Change::MappedSparse | Change::ReservedSparse) => {
                self.unmap(range.clone());
                let is_sparse = matches!(change, Change::MappedSparse | Change::ReservedSparse);
                let table = self.mappings();
                table.origins += 1;
                table
                    .pieces
                    .put(range.clone(), Piece { state: State::Closed, is_sparse, origin: table.origins });
                if matches!(change, Change::Mapped | Change::MappedSparse) {
                    self.open(stack, range);
                }
            }
            Change::Unmapped => self.unmap(range),
            Change::Opened => self.open(stack, range),
            Change::Closed => self.change_pieces(range, |_, _| State::Closed),
            Change::Touched => self.change_pieces(range, |_, piece| match piece.state {
                State::Untouched(holder) => State::Held(holder),
                state => state,
            }),
            Change::Discarded => self.change_pieces(range, |_, piece| match piece.state {
                State::Held(holder) if piece.is_sparse => State::Untouched(holder),
                state => state,
            }),
            Change::Moving => {
                let pieces = self.mappings().pieces.take(range.clone());
                self.thread.moving.push(Moving { old: range, pieces });
            }
            Change::Moved => self.end_move(stack, range, false),
            Change::Copied => self.end_move(stack, range, true),
        }
    }

    fn mappings(&mut self) -> &mut Mappings {
        self.blocks.mappings.get_or_insert_default()
    }

    fn unmap(&mut self, range: Range<u64>) {
        for (range, piece) in self.mappings().pieces.take(range) {
            self.let_go_of(range, piece.state);
        }
    }

    /// Makes one block of the closed pieces in `range`.
    fn open(&mut self, stack: RawStack, range: Range<u64>) {
        let mut made = None;
        self.change_pieces(range, |calls, piece| {
            if piece.state != State::Closed {
                return piece.state;
            }
            let holder = *made.get_or_insert_with(|| calls.new_holder(stack));
            let (account, _) = calls.accounts.open(holder.tally);
            account.mapped.entry(holder.tally).or_default().is_sparse |= piece.is_sparse;
            if piece.is_sparse { State::Untouched(holder) } else { State::Held(holder) }
        });
    }

    fn new_holder(&mut self, stack: RawStack) -> Holder {
        let tally = self.tally(stack);
        let (account, _) = self.accounts.open(tally);
        account.mapped.entry(tally).or_default().blocks += 1;
        Holder { tally, born: account.tick(), repeat: self.thread.regions.repeat() }
    }

    /// Gives each piece in `range` the state that `new` returns for it.
    fn change_pieces(&mut self, range: Range<u64>, mut new: impl FnMut(&mut Self, Piece) -> State) {
        for (range, piece) in self.mappings().pieces.take(range) {
            let state = new(self, piece);
            if state != piece.state {
                self.let_go_of(range.clone(), piece.state);
                self.take_hold_of(range.clone(), state);
            }
            self.mappings().pieces.put(range, Piece { state, ..piece });
        }
    }

    /// The pieces that stay keep their blocks. What `mremap` has added is a block of its own.
    fn end_move(&mut self, stack: RawStack, new: Range<u64>, keeps_old: bool) {
        let Some(Moving { old, pieces }) = self.thread.moving.pop() else { return };
        self.unmap(new.clone());
        let last = pieces.last().filter(|(range, _)| range.end == old.end).map(|&(_, piece)| piece);
        let moved = |address: u64| new.start.saturating_add(address - old.start).min(new.end);
        for (range, piece) in pieces {
            let kept = moved(range.start)..moved(range.end);
            self.let_go_of(range.start + (kept.end - kept.start)..range.end, piece.state);
            self.mappings().pieces.put(kept, piece);
        }
        let Some(last) = last else { return };
        for added in std::iter::once(moved(old.end)..new.end).chain(keeps_old.then_some(old)) {
            self.unmap(added.clone());
            self.mappings().pieces.put(added.clone(), Piece { state: State::Closed, ..last });
            if last.state != State::Closed {
                self.open(stack, added);
            }
        }
    }

    fn take_hold_of(&mut self, range: Range<u64>, state: State) {
        let State::Held(Holder { tally: id, born, .. }) = state else { return };
        let bytes = range.end - range.start;
        let held = self.mappings().held.entry((id, born)).or_default();
        let is_new = *held == 0;
        *held = held.saturating_add(bytes);
        let (account, tally) = self.accounts.open(id);
        tally.count_mapped(bytes);
        account.level.add(tally, bytes);
        tally.live_blocks -= u64::from(!is_new);
        account.tick();
        self.accounts.change_own_peaks(id, bytes);
    }

    fn let_go_of(&mut self, range: Range<u64>, state: State) {
        let (State::Held(Holder { tally, born, repeat }), bytes @ 1..) = (state, range.end - range.start)
        else {
            return;
        };
        let table = &mut self.mappings().held;
        let Some(held) = table.remove(&(tally, born)) else { return };
        if held > bytes {
            table.insert((tally, born), held - bytes);
            self.accounts.open(tally).1.live_blocks += 1;
        }
        self.subtract(LiveBlock { bytes, born, tally, repeat, ..LiveBlock::default() }).0.tick();
    }
}
