//! The bank's kernel. The crate builds for the host too, which so gets the very same types, and a launcher.

#![no_std]

use warplock_device::{Portable, kernel, ptx, sync::Mutex};

/// How many accounts the bank has.
pub const ACCOUNTS: usize = 8;

/// The two fields change together, which no single atomic instruction could do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Portable)]
#[repr(C)]
pub struct Account {
    /// What it holds, in cents.
    pub balance: u64,
    /// How many deposits it has had.
    pub deposits: u64,
}

impl Account {
    /// Pays in `cents`.
    pub fn credit(&mut self, cents: u32) {
        self.balance += u64::from(cents);
        self.deposits += 1;
    }
}

/// A payment into an account.
#[derive(Clone, Copy, Debug, Portable)]
#[repr(C)]
pub struct Deposit {
    /// The index of the account.
    pub account: u32,
    /// The amount.
    pub cents: u32,
}

/// Each thread makes one deposit, and `bonus` is added to it.
#[kernel]
pub fn deposit(accounts: &[Mutex<Account>; ACCOUNTS], deposits: &[Deposit], bonus: u32) {
    if let Some(&Deposit { account, cents }) = deposits.get(ptx::grid_thread_rank()) {
        accounts[account as usize].with(|account| account.credit(cents + bonus));
    }
}
