package main

import (
	"strings"
	"text/template"
)

// Each script first finds the command in the words so far, then offers what may follow it.
var completionScripts = template.Must(template.New("").Funcs(template.FuncMap{
	"join":      func(words []string) string { return strings.Join(words, " ") },
	"quote":     func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" },
	"fishQuote": func(text string) string { return "'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text) + "'" },
}).Parse(bashCompletion + zshCompletion + fishCompletion))

const bashCompletion = `{{define "bash"}}# Made by "gantry completion bash".
_gantry() {
	local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} command=gantry word words flags
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		case "$command $word" in
		{{range $i, $c := .}}{{if $i}}|{{end}}'{{.Path}}'{{end}}) command+=" $word" ;;
		esac
	done
	# Bash splits --flag=value into three words.
	if [[ $current == = ]]; then
		current=
	elif [[ $previous == = ]]; then
		previous=${COMP_WORDS[COMP_CWORD-2]}
	fi
	case "$command $previous" in
{{- range $c := .}}{{range .Flags}}{{if .TakesValue}}
	'{{$c.Path}} {{.Name}}') words='{{join .Choices}}' ;;
{{- end}}{{end}}{{end}}
	*)
		case $command in
{{- range .}}
		'{{.Path}}') words='{{range .Words}}{{.Name}} {{end}}' flags='{{range .Flags}}{{.Name}} {{end}}'
			{{- if not (or .Words .Files)}} words=$flags{{end}} ;;
{{- end}}
		esac
		[[ $current != -* ]] || words=$flags
		;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _gantry gantry
{{end}}`

const zshCompletion = `{{define "zsh"}}#compdef gantry
# Made by "gantry completion zsh".
local command=gantry previous=$words[CURRENT-1] word files=
local -a offers flags
for word in "${(@)words[2,CURRENT-1]}"; do
	case "$command $word" in
	{{range $i, $c := .}}{{if $i}}|{{end}}'{{.Path}}'{{end}}) command+=" $word" ;;
	esac
done
if [[ $PREFIX == --*=* ]]; then
	previous=${PREFIX%%=*}
	compset -P 1 '*='
fi
case "$command $previous" in
{{- range $c := .}}{{range .Flags}}{{if .TakesValue}}
'{{$c.Path}} {{.Name}}') {{if .Choices}}compadd -- {{join .Choices}}{{else}}_files{{end}}; return ;;
{{- end}}{{end}}{{end}}
esac
case $command in
{{- range .}}
'{{.Path}}')
	{{- if .Files}} files=yes{{end}}
	offers=({{range .Words}} {{template "zshOffer" .}}{{end}} )
	flags=({{range .Flags}} {{template "zshOffer" .}}{{end}} ) ;;
{{- end}}
esac
if [[ $PREFIX != -* && $#offers -gt 0 ]]; then
	_describe command offers
elif [[ $PREFIX != -* && -n $files ]]; then
	_files
else
	_describe flag flags
fi
{{end}}{{define "zshOffer"}}{{.Name}}{{with .Help}}:{{quote .}}{{end}}{{end}}`

const fishCompletion = `{{define "fish"}}# Made by "gantry completion fish".
function __gantry_at
	set -l command gantry
	for word in (commandline -opc)[2..-1]
		if contains -- "$command $word"{{range .}} '{{.Path}}'{{end}}
			set command "$command $word"
		end
	end
	test "$command" = "$argv"
end
{{- range $c := .}}
{{- if not .Files}}
complete -c gantry -n '__gantry_at {{.Path}}' -f
{{- end}}
{{- range .Words}}
complete -c gantry -n '__gantry_at {{$c.Path}}' -a {{.Name}} -d {{fishQuote .Help}}
{{- end}}
{{- range .Flags}}
complete -c gantry -n '__gantry_at {{$c.Path}}' -l {{slice .Name 2}} -d {{fishQuote .Help}}
	{{- if .Choices}} -x -a '{{join .Choices}}'{{else if .TakesValue}} -r -F{{end}}
{{- end}}
{{- end}}
{{end}}`
