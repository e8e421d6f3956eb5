//! Starts one sandbox on one back end: starts a helper, sends it the plan, and inspects its proof. If any of
//! that fails, the helper is ended before it is given a command.

use std::os::fd::OwnedFd;

use crate::helper_process::Helper;
use crate::plan::in_mount_order;
use crate::proof::Canaries;
use crate::protocol::{Ceilings, Ready, Setup, SetupError};
use crate::proxy::Proxy;
use crate::stage::Stage;
use crate::{Backend, Choice, Content, Mount, Plan, Refusal, SandboxError, wire};

pub(crate) struct Launched {
    pub(crate) helper: Helper,
    /// Declared after the helper, so that it is removed once every process has ended.
    pub(crate) stage: Option<Stage>,
    pub(crate) proxy: Proxy,
    /// The proxy's listener, then that of the plan's socket if it has one. Empty where there is no network.
    pub(crate) listeners: Vec<OwnedFd>,
}

pub(crate) fn launch(choice: &Choice, backend: Backend, plan: &Plan) -> Result<Launched, SandboxError> {
    let helper = Helper::start(backend)?;
    let scratch = plan.tmp.parent().ok_or(SandboxError::Proof("its /tmp has no parent"))?;
    let mut stage = (backend != Backend::Namespaces).then(|| Stage::new(scratch)).transpose()?;

    let has_own_root = matches!(backend, Backend::Namespaces | Backend::Bubblewrap);
    let tmp = Content::Host { source: plan.tmp.clone(), writable: true, usage: plan.tmp_use };
    let tmp = has_own_root.then(|| Mount::new("/tmp", tmp));
    let mounts = in_mount_order(plan.mounts.iter().cloned().chain(tmp).collect());
    let mut rules = Vec::new();
    if !has_own_root && let Some(stage) = &mut stage {
        rules = stage.set(&mounts, &plan.tmp)?;
        if backend == Backend::Off {
            stage.keep_real_folders();
        }
    }
    let tmp = if has_own_root { "/tmp".into() } else { plan.tmp.clone() };
    let (canaries, challenge) = Canaries::plant(&plan.tmp, &tmp)?;
    let ceilings =
        Ceilings { memory: plan.limits.memory(), processes: plan.limits.processes(), tmp: plan.limits.tmp() };
    let setup = Setup {
        mounts,
        rules,
        stage: stage.as_ref().map(|stage| stage.path().into()).unwrap_or_default(),
        tmp,
        socket: plan.socket.clone(),
        challenge,
        ceilings,
        trustd: choice.trustd,
    };
    wire::send(helper.socket(), &setup, &[])?;
    let proxy = Proxy::start(plan.hosts.clone(), plan.upstream.clone())?;
    let (ready, listeners) = wire::receive::<Ready>(helper.socket())?;
    ready.map_err(|failure| match failure {
        SetupError::Refused(at, error) => SandboxError::Refused(Refusal::diagnose(at, &error)),
        SetupError::Missing { cause, fix } => {
            SandboxError::Refused(Refusal { cause, fix, offers_landlock: false })
        }
        SetupError::Step(cause) => SandboxError::Setup(cause),
    })?;
    if backend != Backend::Off {
        canaries.inspect().map_err(SandboxError::Proof)?;
    }
    Ok(Launched { helper, stage, proxy, listeners })
}
