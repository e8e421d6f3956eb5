    run: |
      if [ "$(git rev-parse HEAD)" = %since% ]; then exit; fi
      git log --text --format='%h %s'%patches% %since%..HEAD -- > /tmp/diff || exit
      echo 'All of it, as one diff:' >> /tmp/diff
      git diff --text --no-ext-diff %since% HEAD -- >> /tmp/diff || exit
      if [ "$(wc -c < /tmp/diff)" -le 4194304 ]; then cat /tmp/diff; exit; fi
      echo 'The diff is over 4 MiB. These paths changed:'
      git diff --name-status %since% HEAD --
