() {
    local word subcommand= skip= place=() includes=() real draft copy hooks status=0
    for word; do
        if [ -z "$skip" ] && [[ $word != -* ]]; then subcommand=$word; break; fi
        place+=("$word")
        if [ -z "$skip" ] && [[ $word == -[Cc] ]]; then skip=1; else skip=; fi
    done
    if [[ ! $subcommand =~ ^(branch|checkout|config|push|remote|switch)$ ]] ||
        ! real=$(command git "${place[@]}" rev-parse --path-format=absolute --git-common-dir 2>/dev/null) ||
        ! draft=/run/hobble/git/drafts/0/settings/$(stat -c %i "$real")-config || [ ! -f "$draft" ] || ! copy=$(mktemp -d); then
        command git "$@"
        return
    fi
    # The same repository, but for the draft of its config. Hooks get the real one.
    hooks=$(command git "${place[@]}" rev-parse --path-format=absolute --git-path hooks)
    mkdir "$copy/hooks"
    ln -s "$draft" "$copy/config"
    ln -s "$real"/* "$real/packed-refs" "$copy" 2>/dev/null || :
    for word in "$hooks"/{post-checkout,post-index-change,pre-push,reference-transaction}; do
        [ -x "$word" ] || continue
        printf '#!/bin/bash\nunset GIT_COMMON_DIR GIT_CONFIG_PARAMETERS\nexec %q "$@"\n' "$word" >"$copy/hooks/${word##*/}"
        chmod +x "$copy/hooks/${word##*/}"
    done
    while IFS= read -r word; do
        [[ $word == [/~]* ]] || includes+=(-c "include.path=$real/$word")
    done < <(command git config --file "$real/config" --get-all include.path)
    GIT_COMMON_DIR=$copy command git "${includes[@]}" -c "core.hooksPath=$copy/hooks" "$@" || status=$?
    # Renaming the current branch replaces the link.
    [ -L "$copy/HEAD" ] || cp "$copy/HEAD" "$real/HEAD"
    rm -rf "$copy"
    return "$status"
}
