//! Gives a helper its plan on one back end, and holds it to its proof.

use std::os::fd::OwnedFd;

use crate::helper_process::Helper;
use crate::plan::in_mount_order;
use crate::proof::Canaries;
use crate::protocol::{Ceilings, Failure, Ready, Setup};
use crate::proxy::Proxy;
use crate::stage::Stage;
use crate::{Backend, Choice, Content, Mount, Plan, Refusal, SandboxError, wire};

pub(crate) struct Launched {
    pub(crate) helper: Helper,
    /// Declared after the helper, so that it is removed once every process has ended.
    pub(crate) stage: Option<Stage>,
    pub(crate) proxy: Proxy,
    /// The proxy's, then the socket's if the plan has one. None where there is no proxy.
    pub(crate) listeners: Vec<OwnedFd>,
}

pub(crate) fn launch(choice: &Choice, backend: Backend, plan: &Plan) -> Result<Launched, SandboxError> {
    let helper = choice.helper(backend)?;
    let scratch = plan.tmp.parent().ok_or(SandboxError::Proof("its /tmp has no parent"))?;
    let mut stage = (backend != Backend::Namespaces).then(|| Stage::new(scratch)).transpose()?;

    let has_own_root = matches!(backend, Backend::Namespaces | Backend::Bubblewrap);
    let tmp = Content::Host { source: plan.tmp.clone(), writable: true, usage: plan.tmp_use };
    let tmp = has_own_root.then(|| Mount::new("/tmp", tmp));
    let mounts = in_mount_order(plan.mounts.iter().cloned().chain(tmp).collect());
    let mut rules = Vec::new();
    if let Some(stage) = stage.as_mut().filter(|_| !has_own_root) {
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
    // Its thread starts while the helper mounts.
    let proxy = Proxy::start(plan.hosts.clone(), plan.upstream.clone())?;
    let (ready, listeners) = wire::receive::<Ready>(helper.socket())?;
    ready.map_err(|failure| match failure {
        Failure::Refused(at, error) => SandboxError::Refused(Refusal::diagnose(at, &error)),
        Failure::Missing { cause, fix } => {
            SandboxError::Refused(Refusal { cause, fix, offers_landlock: false })
        }
        Failure::Step(cause) => SandboxError::Setup(cause),
    })?;
    if backend != Backend::Off {
        canaries.inspect().map_err(SandboxError::Proof)?;
    }
    Ok(Launched { helper, stage, proxy, listeners })
}
