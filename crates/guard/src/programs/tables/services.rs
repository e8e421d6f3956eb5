//! Containers, clouds and deployment. Where a tool is made for live services, what is not known to read is taken to act.

use crate::effect::Deed::{Containers, Deploy, GainPrivilege, ShowLogin};
use crate::programs::{Row, does, row, unseen};

/// Verbs that outweigh one that reads, which could be a mere name beside them.
const ACTS: &str = "create* delete* put* update* set* add* remove* terminate* stop* start* run* deploy* invoke* \
    modify* attach* detach* send* publish* destroy purge rm rb mb mv cp sync ssh scp";

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    unseen("docker|docker-compose|podman").bare().only("-v"),
    unseen("docker|podman compose config|version"),
    unseen("docker-compose config|version"),
    does(GainPrivilege, "docker|podman|nerdctl run|create|exec").when("--privileged"),
    does(Containers, "docker|podman|nerdctl run|create|exec"),
    does(Deploy, "docker|podman|nerdctl|buildah|skopeo|crane|oras push|login|copy"),
    does(Containers, "docker|docker-compose|podman|podman-compose|nerdctl|buildah|crictl|ctr|lxc|incus|minikube|kind|k3d|colima|vagrant|virsh"),

    does(ShowLogin, "kubectl|oc config view").when("--raw --flatten"),
    unseen("kubectl|oc config view|current-context|get-contexts"),
    does(ShowLogin, "kubectl|oc get").naming("secret secrets secret/* secrets/*"),
    does(ShowLogin, "kubectl|oc create token"),
    unseen("kubectl|oc get|describe|logs|top|explain|version|diff|kustomize|api-resources|cluster-info"),
    unseen("kubectl|oc rollout status|history"),
    unseen("kubectl|oc apply|create|delete").when("--dry-run"),
    does(Deploy, "kubectl|oc"),
    unseen("helm install|upgrade|uninstall").when("--dry-run"),
    does(Deploy, "helm|helmfile install|upgrade|uninstall|delete|del|un|rollback|push|apply|sync|destroy"),
    does(Deploy, "terraform|tofu|terragrunt|pulumi|cdktf apply|destroy|import|up|deploy|refresh|taint|untaint|force-unlock|run-all"),
    does(Deploy, "terraform|tofu|terragrunt|pulumi state|workspace|stack rm|mv|push|delete"),
    unseen("ansible-playbook").when("--syntax-check --list-tasks --list-hosts"),
    does(Deploy, "ansible|ansible-playbook|salt|knife|kamal|cap|fab|fastlane|eksctl|kops|argocd|flux|nomad|skaffold"),
    does(Deploy, "packer build"),

    does(ShowLogin, "aws").naming("get-secret-value get-login-password get-session-token get-authorization-token get-token export-credentials assume-role create-access-key"),
    does(ShowLogin, "aws").when("--with-decryption"),
    does(ShowLogin, "aws configure get"),
    does(ShowLogin, "gcloud|az").naming("print-access-token print-identity-token get-access-token access keys"),
    does(ShowLogin, "az keyvault secret show|download"),
    does(ShowLogin, "heroku auth:token|config|config:get"),
    does(ShowLogin, "fly|flyctl auth token"),
    does(Deploy, "aws|gcloud|gsutil|az|doctl|hcloud|oci|s3cmd|fly|flyctl|heroku|railway").naming(ACTS),
    unseen("aws|gcloud|gsutil|az|doctl|hcloud|oci|s3cmd|fly|flyctl|heroku|railway").naming("ls list list-* describe describe-* get-caller-identity show status logs version help"),
    does(Deploy, "aws|gcloud|gsutil|az|doctl|hcloud|oci|s3cmd|fly|flyctl|heroku|railway"),
    unseen("vercel|vc|netlify dev|build|ls|list|logs|inspect|whoami|status|help"),
    does(Deploy, "vercel|vc|netlify|surge|stripe|twilio"),
    unseen("wrangler deploy").when("--dry-run"),
    row("wrangler|firebase|serverless|sls|cdk|sam|sst|amplify|eb|eas|supabase|convex|deployctl|dokku|mkdocs|hugo|modal").naming("deploy gh-deploy publish destroy remove delete *:delete *:remove *:set *:disable rollback terminate submit push put execute bootstrap").does(Deploy),
    does(Deploy, "deploy|deploy.sh|publish.sh|release.sh"),
];
