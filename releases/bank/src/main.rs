//! Makes many deposits into a few accounts on the GPU, and checks the books against the CPU's.

use std::{error::Error, process::ExitCode, time::Duration};

use bank_kernels::{ACCOUNTS, Account, Deposit};
use warplock_device::sync::Mutex;
use warplock_gpu::Gpu;

const PTX: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernels.ptx"));
const DEPOSITS: u32 = 100_000;
const BONUS: u32 = 1;
const BLOCK: u32 = 256;

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run() -> Result<(), Box<dyn Error>> {
    let deposits: Vec<_> =
        (0..DEPOSITS).map(|n| Deposit { account: n % ACCOUNTS as u32, cents: n % 1000 }).collect();
    let mut expected = [Account::default(); ACCOUNTS];
    for deposit in &deposits {
        expected[deposit.account as usize].credit(deposit.cents + BONUS);
    }

    let gpu = Gpu::open()?;
    let kernel = gpu.load(PTX)?.kernel("deposit")?;
    let accounts = gpu.upload([Account::default(); ACCOUNTS].map(Mutex::new))?;
    let deposits = gpu.upload(deposits)?;
    let launch = kernel
        .launch(DEPOSITS.div_ceil(BLOCK), BLOCK)
        .buffer(&accounts)
        .slice(&deposits)
        .value(BONUS);
    // SAFETY: the arguments have the types of `deposit`'s parameters, and it is safe code.
    let elapsed = unsafe { launch.deadline(Duration::from_secs(5)).run() }?;

    let accounts: Vec<_> = accounts.into_vec()?.into_iter().map(Mutex::into_inner).collect();
    assert_eq!(accounts, expected);
    println!("{DEPOSITS} deposits took {elapsed:.1?} on {}, and the books balance.", gpu.name());
    Ok(())
}
