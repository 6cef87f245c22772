//! Sorts opcodes by their part in control flow and synchronisation.

/// What an instruction does, as far as the analysis cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Class {
    Branch,
    /// A jump through a table.
    Table,
    Call,
    Return,
    Exit,
    Trap,
    /// Names the place where lanes that part will meet again: `BSSY`, `SSY`, `PBK`, `PCNT`.
    Open,
    /// Waits there for the others: `BSYNC`.
    Join,
    /// Jumps there and waits for the others: `SYNC`, `BRK`, `CONT`.
    Leave,
    /// Withdraws from a `BSSY`, so that the others do not wait.
    Break,
    /// Lets other lanes of the warp run.
    Yield,
    /// Waits for the block.
    Barrier,
    /// Acts on an mbarrier, the cluster's barrier, a warpgroup or a pool.
    Signal,
    /// Waits for the lanes of a mask.
    WarpSync,
    /// Exchanges values between the lanes that run it together.
    Collective,
    Load,
    Store,
    Atomic,
    Fence,
    CacheControl,
    /// Its results depend on its operands alone.
    Compute,
    /// Its results depend on state that is not modelled, such as a texture or tensor memory.
    External,
    /// Changes nothing that is modelled.
    Idle,
    Unknown,
}

impl Class {
    /// Whether it can send a lane elsewhere than to the next instruction.
    pub(crate) fn is_control(self) -> bool {
        use Class::*;
        matches!(self, Branch | Table | Call | Return | Exit | Trap | Leave)
    }

    /// Whether its last operand is a place in the code.
    pub(crate) fn has_target(self) -> bool {
        matches!(self, Self::Branch | Self::Call | Self::Open)
    }

    pub(crate) fn accesses_memory(self) -> bool {
        matches!(self, Self::Load | Self::Store | Self::Atomic)
    }
}

pub(crate) fn classify(text: &str) -> Class {
    // ptxas pads some fences with `@!PT LDS`, which never runs.
    if text.starts_with("@!PT ") {
        return Class::Idle;
    }
    match super::mnemonic(text) {
        "BRA" | "JMP" => Class::Branch,
        "JMX" if text.ends_with(char::is_numeric) && !text.contains("0x") => Class::Call,
        "BRX" | "BRXU" | "JMX" | "JMXU" => Class::Table,
        "CALL" | "CAL" | "JCAL" => Class::Call,
        "RET" => Class::Return,
        "EXIT" | "KILL" | "KIL" => Class::Exit,
        "BPT" if text.contains(".TRAP") => Class::Trap,
        "BSSY" | "SSY" | "PBK" | "PCNT" => Class::Open,
        "BSYNC" => Class::Join,
        "SYNC" | "BRK" | "CONT" => Class::Leave,
        "BREAK" => Class::Break,
        "YIELD" | "NANOSLEEP" => Class::Yield,
        "BAR" | "UCGABAR_WAIT" => Class::Barrier,
        "WARPSYNC" => Class::WarpSync,
        "VOTE" | "VOTEU" | "SHFL" | "MATCH" | "REDUX" | "CREDUX" | "ELECT" => Class::Collective,
        "LD" | "LDG" | "LDS" | "LDL" => Class::Load,
        "ST" | "STG" | "STS" | "STL" => Class::Store,
        "ATOM" | "ATOMG" | "ATOMS" | "RED" | "REDG" => Class::Atomic,
        "MEMBAR" => Class::Fence,
        "CCTL" => Class::CacheControl,
        "SYNCS" | "ARRIVES" | "STAS" | "REDAS" | "UBLKCP" | "UBLKRED" | "UTMALDG" | "UTCBAR"
        | "UTCATOMSWS" | "UGETNEXTWORKID" | "UCGABAR_ARV" | "USETMAXREG" | "WARPGROUP" => {
            Class::Signal
        }
        "NOP" | "DEPBAR" | "ERRBAR" | "CGAERRBAR" | "PRET" | "PEXIT" | "BPT" | "PMTRIG"
        | "ENDCOLLECTIVE" | "LDGDEPBAR" | "CCTLL" | "CCTLT" | "UCCTL" | "FENCE"
        | "WARPGROUPSET" | "ACQBULK" | "PREEXIT" | "SETCTAID" | "SETLMEMBASE" | "ACQSHMINIT"
        | "TEXDEPBAR" => Class::Idle,
        "B2R" | "R2B" | "BMOV" | "LDSM" | "STSM" | "LDGSTS" | "LDGMC" | "TEX" | "TEXS" | "TLD"
        | "TLDS" | "TLD4" | "TLD4S" | "TMML" | "TXD" | "TXQ" | "TXA" | "SULD" | "SUST"
        | "SUATOM" | "SURED" | "SUQUERY" | "USETSHMSZ" | "GETLMEMBASE" | "LEPC" | "ULEPC"
        | "RPCMOV" | "LDT" | "LDTM" | "STT" | "STTM" | "UMEMSETS" | "UREDGR" | "USTGR"
        | "UVIRTCOUNT" => Class::External,
        name if ["UTMA", "UBLK", "UTC"].iter().any(|family| name.starts_with(family)) => {
            Class::External
        }
        name if computes(name) || name.strip_prefix('U').is_some_and(computes) => Class::Compute,
        _ => Class::Unknown,
    }
}

/// Most of these have a twin on the uniform datapath, whose name starts with `U`.
#[rustfmt::skip]
fn computes(name: &str) -> bool {
    name.ends_with("MMA") || matches!(
        name.trim_end_matches("32I").trim_end_matches('_'),
        // Moves.
        "MOV" | "MOVM" | "SEL" | "FSEL" | "LDC" | "LDCU" | "S2R" | "S2UR" | "CS2R" | "CS2UR" | "R2UR"
        | "P2R" | "R2P" | "P2UR" | "R2UP" | "QSPC"
        // Bits and predicates.
        | "LOP" | "LOP3" | "SHF" | "SHL" | "SHR" | "PRMT" | "SGXT" | "BMSK" | "BREV" | "BFE" | "BFI"
        | "FLO" | "POPC" | "PLOP3" | "PSET" | "PSETP" | "CSET" | "CSETP"
        // Integers.
        | "IADD" | "IADD3" | "ISCADD" | "LEA" | "CLEA" | "IMAD" | "IMADSP" | "IMUL" | "XMAD" | "IABS"
        | "IMNMX" | "ICMP" | "ISET" | "ISETP" | "IDP" | "IDP4A" | "VIADD" | "VIADDMNMX" | "VIMNMX"
        | "VIMNMX3" | "VABSDIFF" | "VABSDIFF4" | "VADD" | "VMAD" | "VMNMX" | "VSET" | "VSETP"
        | "VSHL" | "VSHR"
        // Floats.
        | "FADD" | "FADD2" | "FMUL" | "FMUL2" | "FFMA" | "FFMA2" | "FHADD" | "FHFMA" | "FMNMX"
        | "FMNMX3" | "FCMP" | "FCHK" | "FSET" | "FSETP" | "FSWZADD" | "FRND" | "MUFU" | "RRO"
        | "DADD" | "DMUL" | "DFMA" | "DMNMX" | "DSET" | "DSETP" | "HADD2" | "HMUL2" | "HFMA2"
        | "HMNMX2" | "HSET2" | "HSETP2" | "VHMNMX" | "QADD4" | "QMUL4" | "QFMA4"
        // Conversions.
        | "F2F" | "F2FP" | "F2I" | "F2IP" | "I2F" | "I2FP" | "I2I" | "I2IP"
    )
}
