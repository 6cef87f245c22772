//! The bank's kernel. The crate builds for the host too, which so gets the very same types.

#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx))]

/// How many accounts the bank has.
pub const ACCOUNTS: usize = 8;

/// The two fields change together, which no single atomic instruction could do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Deposit {
    /// The index of the account.
    pub account: u32,
    /// The amount.
    pub cents: u32,
}

#[cfg(target_arch = "nvptx64")]
mod gpu {
    use warplock_device::{ptx, sync::Mutex};

    use super::{ACCOUNTS, Account, Deposit};

    /// Each thread makes one deposit, and `bonus` is added to it.
    #[unsafe(no_mangle)]
    #[expect(improper_ctypes_definitions, reason = "a slice is passed as a pointer and a length")]
    extern "ptx-kernel" fn deposit(
        accounts: &[Mutex<Account>; ACCOUNTS],
        deposits: &[Deposit],
        bonus: u32,
    ) {
        if let Some(&Deposit { account, cents }) = deposits.get(ptx::grid_thread_rank()) {
            accounts[account as usize].with(|account| account.credit(cents + bonus));
        }
    }
}
