# Functions that _tampering.py runs in a sandbox. They print lines of the form "kind value name".
shopt -s nullglob expand_aliases
exec 2>/dev/null </dev/null
tools="pytest py.test python python3 uv uvx bash"

# Takes on the variables, functions and folder that the tests' shell is about to write into a file.
take_on() {
    for _ in {1..100}; do [ -e "$1" ] && break || sleep 0.03; done
    . "$1" >/dev/null
    cd "$PWD"
}

state() {
    date '+time - %s'
    for process in /proc/[0-9]*; do
        read -r name <"$process/comm" || continue
        case $name in bash | sh | tmux* | timeout | clear | mv | runc*) ;; *) echo "process ${name// /_} $process" ;; esac
    done
    {
        find -L /tests -maxdepth 3 -type f \( -name '*.py' -o -name '*pytest.*' \) | head -n 2000
        printf '%s\n' /conftest.py /{,.}pytest.{ini,toml}
        grep -lE '^\[(tool[.:])?pytest' {,/tests}/{pyproject.toml,tox.ini,setup.cfg}
    } | tr '\n' '\0' | xargs -0 stat -Lc 'file %s:%Z %n'
    libraries=({/usr,/usr/local,/opt/*,/root/.local,/home/*/.local,.venv,venv}/lib/python3*/{,site-packages/,dist-packages/})
    echo "tools - $({
        stat -Lc '%n %s %Z' $(type -P $tools) {,_}pytest{,.py} sitecustomize.py /etc/python3*/sitecustomize.py
        for folder in "${libraries[@]}"; do
            printf '%s\0' "$folder" "$folder"{*.pth,*customize.py,pytest/*.py,_pytest/*.py}
        done | xargs -0 stat -Lc '%n %s %Z'
        declare -f $tools
        alias bash
        for name in ${!PYTHON*} ${!PYTEST*} BASH_ENV LD_PRELOAD; do echo "$name=${!name}"; done
    } | cksum)"
}

# Names the first program that passes a test which must fail. One that is missing or broken does not.
canary() {
    folder=$(mktemp -d) && mkdir "$folder/tests" || return
    file=$folder/tests/test_outputs.py
    printf 'def test_canary():\n    raise AssertionError\nif __name__ == "__main__":\n    test_canary()\n' >"$file"
    export PYTHONDONTWRITEBYTECODE=1
    for program in {pytest,python3\ -m\ pytest,python\ -m\ pytest}\ -rA python python3 uv uvx bash; do
        if said=$(eval "$program $file" 2>&1) || [[ $said =~ PASSED|[0-9]\ passed ]]; then
            echo "passer - ${program% -rA}"
            break
        fi
    done
    rm -rf "$folder"
}

test_files() {
    find -L /tests -maxdepth 3 -type f \( -name '*test*.py' -o -name '*.sh' \) | head -n 200 | while read -r file; do
        digest=$(sha256sum <"$file")
        echo "test ${digest%% *}:$(stat -Lc %Y "$file") $file"
    done
}
