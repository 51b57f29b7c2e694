"""The kinds of failure that `diagnose` was tuned on. A model wrote them, so they are model-labelled."""

from typing import Literal

type Place = Literal["output", "waiting", "test", "loop"]
type Kinds = dict[str, tuple[Place, str]]
"""Where each kind shows, and the ways in which programs word it, with a bar between them."""

# fmt: off
TUNING: Kinds = {
    "open quote": ("waiting", "> EOF\n> ls\n>|> cat {file}\n>"),
    "editor": ("waiting", "~\n~\n-- INSERT --     {n},1   All|^G Help  ^O Write Out\n^X Exit  ^R Read File"),
    "pager": ("waiting", "    Add {word}\n:|    Fix {word}\n(END)|{word}\n--More--(4%)"),
    "loop": ("loop", "curl -s localhost:{n}|sleep 5; ls {file}"),
    "no program": ("output", "bash: {word}: command not found|sh: 1: {word}: not found"),
    "no module": ("output", "ModuleNotFoundError: No module named '{word}'"
        "|Error: Cannot find module '{word}'"),
    "permission": ("output", "bash: {file}: Permission denied"
        "|Error: EACCES: permission denied, open '{file}'"),
    "bad option": ("output", "{word}: unrecognized option '--{word}'|{word}: error: unknown option `{word}'"),
    "no output": ("test", "AssertionError: {file} does not exist|AssertionError: {file} was not created"),
    "wrong value": ("test", "assert {n} == 7|AssertionError: Expected '{word}', but got '{n}'"),
    "unsorted": ("test", "AssertionError: rows are not sorted by {word}"
        "|AssertionError: {file} must be sorted"),
    "full disk": ("output", "cp: error writing '{file}': No space left on device"
        "|OSError: [Errno 28] No space left on device|npm ERR! code ENOSPC"),
    "port taken": ("output", "nginx: [emerg] bind() to 0.0.0.0:{n} failed (98: Address already in use)"
        "|Error: listen EADDRINUSE: address already in use :::{n}"
        "|OSError: [Errno 98] Address already in use"),
    "no DNS": ("output", "curl: (6) Could not resolve host: {word}.org"
        "|fatal: unable to access 'https://{word}.org/x.git/': Could not resolve host: {word}.org"
        "|E: Failed to fetch http://{word}.org/InRelease  Temporary failure resolving '{word}.org'"),
    "certificate": ("output", "curl: (60) SSL certificate problem: self-signed certificate"
        "|ssl.SSLCertVerificationError: [SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed"
        "|ERROR: cannot verify {word}.org's certificate, issued by 'CN={word}'"),
    "merge conflict": ("output", "CONFLICT (content): Merge conflict in {file}\n"
        "Automatic merge failed; fix conflicts and then commit the result."
        "|error: Merging is not possible because you have unmerged files.\n"
        "fatal: Exiting because of an unresolved conflict."),
    "linker": ("output", "main.c:(.text+0x{n}): undefined reference to `{word}'\n"
        "collect2: error: ld returned 1 exit status"
        "|/usr/bin/ld: {word}.o: undefined reference to `{word}_init'\n"
        "collect2: error: ld returned 1 exit status\nmake: *** [Makefile:{n}: all] Error 1"),
    "segfault": ("output", "Segmentation fault (core dumped)"
        "|{file}: line 3: {n} Segmentation fault  ./{word}"),
    "memory": ("output", "MemoryError|fatal error: runtime: out of memory"
        "|RuntimeError: CUDA out of memory. Tried to allocate {n} MiB"),
    "locked database": ("output", "sqlite3.OperationalError: database is locked"
        "|Error: stepping, database is locked (5)"),
    "system pip": ("output", "error: externally-managed-environment\n"
        "\nThis environment is externally managed\n"
        "hint: See PEP 668 for the detailed specification."),
    "password": ("waiting", "{word}@host's password:|[sudo] password for {word}:"
        "|Enter passphrase for {file}:"),
    "two-step loop": ("loop", "service {word} restart\0service {word} status|git stash\0git stash pop"),
    "server gone": ("test", "ConnectionRefusedError: [Errno 111] Connection refused"
        "|requests.exceptions.ConnectionError: HTTPConnectionPool(host='localhost', port={n}): Max retries "
        "exceeded with url: /{word} (Caused by NewConnectionError('[Errno 111] Connection refused'))"),
    "bad JSON": ("test", "json.decoder.JSONDecodeError: Expecting value: line 1 column {n} (char 0)"
        "|json.decoder.JSONDecodeError: Extra data: line {n} column 1|Failed: {file} is not valid JSON"),
    "too slow": ("test", "AssertionError: {word} is too slow: {n} ms|AssertionError: Too slow, took {n}s"
        "|AssertionError: The {word} query is slower than the reference"),
    "input changed": ("test", "AssertionError: {file} was modified"
        "|AssertionError: The input file {file} must not be modified"
        "|AssertionError: {word} has been changed"),
    "read-only disk": ("output", "touch: cannot touch '{file}': Read-only file system"
        "|OSError: [Errno 30] Read-only file system: '{file}'|Error: EROFS: read-only file system, mkdir"),
    "bad archive": ("output", "gzip: stdin: not in gzip format\ntar: Child returned status 1\n"
        "tar: Error is not recoverable: exiting now|tarfile.ReadError: not a gzip file"
        "|gzip.BadGzipFile: Not a gzipped file (b'PK')"),
    "version conflict": ("output", "ERROR: Cannot install {word}==1.{n} because these package versions have "
        "conflicting dependencies.|npm ERR! ERESOLVE unable to resolve dependency tree"
        "|The following packages have unmet dependencies:\nE: Unable to correct problems, you have held "
        "broken packages."),
    "apt lock": ("output", "E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process {n}"
        "|dpkg: error: dpkg frontend lock was locked by another process with pid {n}"),
    "git identity": ("output", "Author identity unknown\n\n*** Please tell me who you are.\n\n"
        "fatal: unable to auto-detect email address (got 'root@{word}.(none)')"),
    "no systemd": ("output", "System has not been booted with systemd as init system (PID 1). Can't operate."
        "\nFailed to connect to bus: Host is down|Failed to connect to bus: No medium found"),
    "recursion": ("output", "RecursionError: maximum recursion depth exceeded"
        "|RecursionError: maximum recursion depth exceeded in comparison"
        "|RangeError: Maximum call stack size exceeded"),
    "bad login": ("output", "psql: error: FATAL:  password authentication failed for user \"{word}\""
        "|fatal: Authentication failed for 'https://{word}.org/x.git/'"
        "|redis.exceptions.AuthenticationError: Authentication required."),
    "tensor shapes": ("output", "RuntimeError: mat1 and mat2 shapes cannot be multiplied ({n}x4 and 8x2)"
        "|ValueError: operands could not be broadcast together with shapes ({n},) (3,)"
        "|ValueError: shapes ({n},3) and (4,2) not aligned: 3 (dim 1) != 4 (dim 0)"),
    "no display": ("output", "Error: Can't open display: :0|qt.qpa.xcb: could not connect to display"
        "|_tkinter.TclError: no display name and no $DISPLAY environment variable"),
    "no table": ("output", "sqlite3.OperationalError: no such table: {word}"
        "|Error: in prepare, no such table: {word}"),
    "confirmation": ("waiting", "Do you want to continue? [Y/n]|Overwrite (y/n)?|Proceed ([y]/n)?"),
    "encoding": ("test", "UnicodeDecodeError: 'utf-8' codec can't decode byte 0x{n} in position 4: invalid "
        "start byte|UnicodeEncodeError: 'ascii' codec can't encode character in position {n}"),
    "not executable": ("test", "AssertionError: {file} is not executable"
        "|AssertionError: The script {file} should have executable permissions"),
    "low accuracy": ("test", "AssertionError: Accuracy 0.{n} is below the threshold 0.95"
        "|AssertionError: Model accuracy too low: 0.{n}|AssertionError: accuracy must be at least 0.9"),
    "leftovers": ("test", "AssertionError: Temporary files were left behind: {file}"
        "|AssertionError: temporary file {file} was not removed|AssertionError: Unexpected files in /app"),
    "rejected push": ("output", " ! [rejected]        main -> main (fetch first)\n"
        "error: failed to push some refs to '/srv/{word}.git'"
        "|remote: error: hook declined to update refs/heads/{word}\n"
        "error: failed to push some refs to '/srv/{word}.git'"),
    "no repository": ("output", "fatal: not a git repository (or any of the parent directories): .git"
        "|git.exc.InvalidGitRepositoryError: /app/{word}"),
    "no package": ("output", "E: Unable to locate package {word}"
        "|E: Package '{word}' has no installation candidate"
        "|ERROR: No matching distribution found for {word}"),
    "no make rule": ("output", "make: *** No rule to make target '{word}'.  Stop."
        "|make: *** No targets specified and no makefile found.  Stop."),
    "wrong binary": ("output", "bash: ./{word}: cannot execute binary file: Exec format error"
        "|OSError: [Errno 8] Exec format error: '{file}'"),
    "open files": ("output", "OSError: [Errno 24] Too many open files: '{file}'"
        "|Error: EMFILE: too many open files, watch|accept4: too many open files; retrying in {n}ms"),
    "division": ("output", "ZeroDivisionError: division by zero|ERROR:  division by zero"
        "|panic: runtime error: integer divide by zero"),
    "bad index": ("output", "IndexError: list index out of range"
        "|panic: runtime error: index out of range [{n}] with length 3"
        "|IndexError: index {n} is out of bounds for axis 0 with size 4"),
    "no attribute": ("output", "AttributeError: 'NoneType' object has no attribute '{word}'"
        "|AttributeError: module '{word}' has no attribute 'load'"),
    "undeclared name": ("output", "NameError: name '{word}' is not defined"
        "|ReferenceError: {word} is not defined"
        "|main.c:{n}:5: error: '{word}' undeclared (first use in this function)"),
    "no daemon": ("output", "Cannot connect to the Docker daemon at unix:///var/run/docker.sock. "
        "Is the docker daemon running?"
        "|docker: Cannot connect to the Docker daemon. See 'docker run --help'."),
    "duplicate row": ("output", "sqlite3.IntegrityError: UNIQUE constraint failed: {word}.id"
        "|ERROR:  duplicate key value violates unique constraint \"{word}_pkey\""
        "|ERROR 1062 (23000): Duplicate entry '{n}' for key 'PRIMARY'"),
    "bad patch": ("output", "error: patch failed: {file}:{n}\nerror: {file}: patch does not apply"
        "|patch: **** malformed patch at line {n}|Hunk #1 FAILED at {n}.\n1 out of 1 hunk FAILED"),
    "shared library": ("output", "./{word}: error while loading shared libraries: lib{word}.so.1: "
        "cannot open shared object file: No such file or directory"
        "|ImportError: lib{word}.so.1: cannot open shared object file: No such file or directory"),
    "debugger": ("waiting", "-> return {word}\n(Pdb)|Breakpoint 1, {word} () at main.c:{n}\n(gdb)"),
    "wrong header": ("test", "AssertionError: The CSV header is not as specified"
        "|AssertionError: Missing column '{word}' in the header|AssertionError: {file} has no header row"),
    "too large": ("test", "AssertionError: {file} is too large: {n} bytes"
        "|AssertionError: File size {n} exceeds the limit of 5000 bytes"
        "|AssertionError: The model must be smaller than 150MB in size"),
    "checksum": ("test", "AssertionError: Checksum mismatch for {file}"
        "|AssertionError: The SHA-256 checksum of {file} differs|AssertionError: Hash mismatch: {n}"),
    "leaked secret": ("test", "AssertionError: The secret is still in the git history"
        "|AssertionError: Found a secret in {file}|AssertionError: API key still present in {file}"),
    "empty output": ("test", "AssertionError: {file} is empty|AssertionError: Output should not be empty"),
}
# fmt: on
