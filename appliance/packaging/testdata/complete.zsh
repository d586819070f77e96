# Types a line and a tab into a real zsh, and prints what the line became.
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'bindkey -e; autoload -Uz compinit; compinit -D -u'
zpty -w shell "$1"$'\t\C-aprint -r ${:-BECAME}: '
zpty -r shell reply '*BECAME:*'$'\n'
print -r -- ${${reply##*BECAME: }%%[$'\r\n']*}
zpty -d shell
