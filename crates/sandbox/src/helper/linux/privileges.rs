//! What PID 1 has given up before it starts anything. Its commands inherit all of it.

use std::collections::BTreeMap;

use rustix::io::Errno;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

pub(super) fn drop_all() -> Result<(), Errno> {
    if thread::capabilities(None)?.effective.contains(CapabilitySet::SETPCAP) {
        drop_for_good()?;
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    thread::set_no_new_privs(true)?;
    // Commands have the same user id, and must not trace PID 1 or take its socket.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)
}

fn drop_for_good() -> Result<(), Errno> {
    // A second lock beside `no_new_privs`: root would otherwise get every capability back at its next exec.
    thread::set_capabilities_secure_bits(
        CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED,
    )?;
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            Err(Errno::INVAL) => break,
            result => result?,
        }
    }
    Ok(())
}

/// Kernel interfaces that namespaces do not separate, or that are a large surface no build needs.
const REFUSED_CALLS: [i64; 10] = [
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
];

/// The calls that an IPC namespace would keep apart.
const SHARED_IPC_CALLS: [i64; 13] = [
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
];

/// The sockets that commands may open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sockets {
    OfItsOwnNetwork,
    Unix,
    /// Only connected pairs, which cannot be pointed at anything else.
    ConnectedPairs,
}

pub(super) fn filter_system_calls(sockets: Sockets) -> Result<(), seccompiler::Error> {
    let argument = |index: u8, test: SeccompCmpOp, value: u64| {
        SeccompRule::new(vec![SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value)?])
    };
    let argument_is = |index: u8, value: u64| argument(index, SeccompCmpOp::Eq, value);
    let typing_into_a_terminal =
        vec![argument_is(1, libc::TIOCSTI as _)?, argument_is(1, libc::TIOCLINUX as _)?];
    let mut rules = BTreeMap::from(REFUSED_CALLS.map(|call| (call, Vec::new())));
    rules.insert(libc::SYS_ioctl, typing_into_a_terminal);
    let not_unix = || argument(0, SeccompCmpOp::Ne, libc::AF_UNIX as _);
    let of_type = |kind: i32| argument(1, SeccompCmpOp::MaskedEq(0xf), kind as _);
    rules.extend(match sockets {
        Sockets::OfItsOwnNetwork => vec![(libc::SYS_socket, vec![argument_is(0, libc::AF_VSOCK as _)?])],
        Sockets::Unix => {
            vec![(libc::SYS_socket, vec![not_unix()?]), (libc::SYS_socketpair, vec![not_unix()?])]
        }
        Sockets::ConnectedPairs => vec![
            (libc::SYS_socket, Vec::new()),
            (libc::SYS_socketpair, vec![not_unix()?, of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]),
        ],
    });
    if sockets != Sockets::OfItsOwnNetwork {
        rules.extend(SHARED_IPC_CALLS.map(|call| (call, Vec::new())));
        // Another process's limits, such as those of the one that is to end the sandbox.
        rules.insert(libc::SYS_prlimit64, vec![argument(0, SeccompCmpOp::Ne, 0)?]);
    }
    if cfg!(target_arch = "x86_64") {
        // The x32 interface reaches the same calls under other numbers.
        const X32: i64 = 0x4000_0000;
        const X32_IOCTL: i64 = 514;
        let twins: Vec<i64> = rules.keys().chain(&[X32_IOCTL]).map(|call| call | X32).collect();
        rules.extend(twins.into_iter().map(|call| (call, Vec::new())));
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
