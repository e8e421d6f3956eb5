//! What PID 1 gives up before it starts anything. Its commands inherit all of it.

use std::collections::BTreeMap;

use rustix::io::Errno;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

pub(super) fn drop_all() -> Result<(), Errno> {
    // Without this, root would get every capability back at its next exec.
    thread::set_capabilities_secure_bits(
        CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED,
    )?;
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            Err(Errno::INVAL) => break,
            result => result?,
        }
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    thread::set_no_new_privs(true)?;
    // Commands have the same user id, and must not trace PID 1 or take its socket.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)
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

pub(super) fn filter_system_calls() -> Result<(), seccompiler::Error> {
    let argument_is = |index: u8, value: u64| {
        SeccompRule::new(vec![SeccompCondition::new(
            index,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::Eq,
            value,
        )?])
    };
    let typing_into_a_terminal =
        vec![argument_is(1, libc::TIOCSTI as _)?, argument_is(1, libc::TIOCLINUX as _)?];
    let mut rules = BTreeMap::from(REFUSED_CALLS.map(|call| (call, Vec::new())));
    rules.insert(libc::SYS_ioctl, typing_into_a_terminal);
    rules.insert(libc::SYS_socket, vec![argument_is(0, libc::AF_VSOCK as _)?]);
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
