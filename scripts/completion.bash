# Bash completion for locogym. It asks the program, so it knows whatever that version offers.

_locogym() {
  local program=$1 word=$2 previous=$3 command=() words= kind=
  ((COMP_CWORD > 1)) && command=("${COMP_WORDS[1]}")
  [[ $command == data ]] && ((COMP_CWORD > 2)) && command+=("${COMP_WORDS[2]}")

  case $previous in
    --strategy | --from) kind=strategies ;;
    --model) kind=models ;;
    --data) kind=data ;;
    --suite) words="quick standard fleet gpu quick@1 standard@1 standard@2" ;;
    --only) [[ $command == selftest ]] && words="speed python engine models strategies replay" ;;
    --clock) words="replay live" ;;
    --network) words="datacenter lan cloud wan broadband link" ;;
    *)
      if [[ $word == -* ]]; then
        words=$("$program" "${command[@]}" --help 2>/dev/null | sed -n 's/^ \{1,10\}\(-., *\)\{0,1\}\(--[a-z-]*\).*/\2/p')
      elif [[ ${command[*]} == "" || ${command[*]} == data ]]; then
        words=$("$program" "${command[@]}" --help 2>/dev/null | sed -n '/^SUBCOMMANDS/I,$s/^  \([a-z]\{1,\}\)  .*/\1/p')
      elif [[ $command == @(compare|check|list) && $previous != -* ]]; then
        kind=strategies
      fi
      ;;
  esac
  [[ $kind ]] && words=$("$program" list "$kind" 2>/dev/null | sed -n 's/^[a-z]\{1,\} \([^: ]*\).*/\1/p')
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _locogym locogym
