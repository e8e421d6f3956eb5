#!/bin/bash
# Has Git LFS carry objects to or from a server, in a repository of its own. $1 is `upload` or `download`, and $2 the
# setting that names the server. Descriptor 0 is a socket. It gives a line of `OID SIZE` for each object, and takes
# `ok`, or `failed` and why. An upload's content follows its line, and a download's its `ok`.
unset GIT_COMMON_DIR GIT_DIR GIT_INDEX_FILE GIT_LFS_SKIP_DOWNLOAD_ERRORS GIT_LFS_SKIP_SMUDGE GIT_WORK_TREE
operation=$1 server=$2 work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" && git init -q --template= || exit

lfs() {
    git -c "remote.origin.url=${server#*=}" -c "$server" -c "lfs.storage=$work/store" -c lfs.standalonetransferagent= \
        -c lfs.fetchexclude= -c lfs.fetchinclude= -c lfs.skipDownloadErrors=false lfs "$@"
}
download() {
    printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %s\n' "$oid" "$size" | lfs smudge >content &&
        [ "$(wc -c <content)" -eq "$size" ] && { echo ok && cat content; } >&0
}
upload() {
    folder=store/objects/${oid:0:2}/${oid:2:2}
    mkdir -p "$folder" && head -c "$size" >"$folder/$oid" &&
        lfs push --object-id origin "$oid" </dev/null >/dev/null && echo ok >&0
}

while read -r oid size && [[ $oid =~ ^[0-9a-f]{64}$ && $size =~ ^[0-9]{1,18}$ ]]; do
    if [ "$operation" = upload ]; then upload; else download; fi 2>complaint ||
        echo "failed $(grep -m1 -i 'error\|batch' complaint || head -n1 complaint)" >&0
    rm -rf content store
done
