//! Makes many deposits into a few accounts on the GPU, and checks the books against the CPU's.

use std::{error::Error, process::ExitCode, time::Duration};

use bank_kernels::{ACCOUNTS, Account, Deposit, deposit};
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
    let module = gpu.load(PTX)?;
    let accounts = gpu.upload([Account::default(); ACCOUNTS].map(Mutex::new))?;
    let deposits = gpu.upload(deposits)?;
    let launch = module.launch(DEPOSITS.div_ceil(BLOCK), deposit(&accounts, &deposits, BONUS))?;
    let elapsed = launch.block(BLOCK).deadline(Duration::from_secs(5)).run()?;

    assert_eq!(accounts.to_vec()?, expected);
    println!("{DEPOSITS} deposits took {elapsed:.1?} on {}, and the books balance.", gpu.name());
    Ok(())
}
