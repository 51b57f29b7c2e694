"""The kinds of failure that `diagnose` was not tuned on. A model wrote them, so they are model-labelled.

Never tune on these. To learn from them, move them to `TUNING`, and write new kinds before changing the code.
"""

from benchmarks.failure_kinds import Kinds

# fmt: off
HELD_OUT: Kinds = {
    "no header file": ("output", "main.c:{n}:10: fatal error: {word}.h: No such file or directory\n"
        "compilation terminated."
        "|main.cpp:{n}:10: fatal error: '{word}.h' file not found\n1 error generated."),
    "mismatched types": ("output", "error[E0308]: mismatched types\n --> src/{word}.rs:{n}:5\n"
        "error: could not compile `{word}` due to 1 previous error"
        "|Main.java:{n}: error: incompatible types: String cannot be converted to int"
        "|{word}.ts({n},7): error TS2322: Type 'string' is not assignable to type 'number'."),
    "argument count": ("output", "TypeError: {word}() missing 1 required positional argument: 'path'"
        "|TypeError: {word}() takes 2 positional arguments but 3 were given"
        "|main.c:{n}:3: error: too few arguments to function '{word}'"),
    "not a number": ("output", "ValueError: invalid literal for int() with base 10: '{word}'"
        "|ValueError: could not convert string to float: '{word}'"
        "|ERROR:  invalid input syntax for type integer: \"{word}\""),
    "null value": ("output", "TypeError: Cannot read properties of undefined (reading '{word}')"
        "|TypeError: Cannot read properties of null (reading '{word}')"),
    "bad YAML": ("output", "yaml.scanner.ScannerError: mapping values are not allowed here\n"
        "  in \"{word}.yml\", line {n}, column 9|Error: yaml: line {n}: did not find expected key"
        "|YAMLException: bad indentation of a mapping entry ({n}:3)"),
    "rate limit": ("output", "urllib.error.HTTPError: HTTP Error 429: Too Many Requests"
        "|requests.exceptions.HTTPError: 429 Client Error: Too Many Requests for url: https://{word}.org/v1"
        "|Error: API rate limit exceeded for {word}"),
    "old runtime": ("output", "ERROR: Package '{word}' requires a different Python: 3.8.10 not in '>=3.11'"
        "|error: package `{word} v1.{n}` cannot be built because it requires rustc 1.74 or newer"
        "|go: go.mod requires go >= 1.22 (running go 1.19)"),
    "unknown branch": ("output", "error: pathspec '{word}' did not match any file(s) known to git"
        "|fatal: ambiguous argument '{word}': unknown revision or path not in the working tree."
        "|fatal: invalid reference: {word}"),
    "dirty tree": ("output", "error: Your local changes to the following files would be overwritten by "
        "checkout:\n\t{file}\nPlease commit your changes or stash them before you switch branches.\nAborting"
        "|error: cannot rebase: You have unstaged changes.\nerror: Please commit or stash them."),
    "dubious owner": ("output", "fatal: detected dubious ownership in repository at '/app/{word}'"
        "|fatal: unsafe repository ('/app/{word}' is owned by someone else)"),
    "host key": ("output", "Host key verification failed."
        "|Host key verification failed.\nfatal: Could not read from remote repository."
        "|paramiko.ssh_exception.BadHostKeyException: Host key for server '{word}' does not match"),
    "is a directory": ("output", "IsADirectoryError: [Errno 21] Is a directory: '/app/{word}'"
        "|bash: /app/{word}: Is a directory|Error: EISDIR: illegal operation on a directory, read"),
    "broken pipe": ("output", "BrokenPipeError: [Errno 32] Broken pipe|Error: write EPIPE"),
    "no GPU": ("output", "RuntimeError: No CUDA GPUs are available"
        "|AssertionError: Torch not compiled with CUDA enabled"
        "|RuntimeError: Found no NVIDIA driver on your system."),
    "deadlock": ("output", "fatal error: all goroutines are asleep - deadlock!|ERROR:  deadlock detected"
        "|ERROR 1213 (40001): Deadlock found when trying to get lock; try restarting transaction"),
    "double free": ("output", "free(): double free detected in tcache 2\nAborted (core dumped)"
        "|double free or corruption (out)\nAborted (core dumped)"),
    "bad date": ("output", "ValueError: time data '{n}' does not match format '%Y-%m-%d'"
        "|date: invalid date '{word}'|ERROR:  date/time field value out of range: \"{n}-13-01\""),
    "circular import": ("output", "ImportError: cannot import name 'load' from partially initialized module "
        "'{word}' (most likely due to a circular import)|package {word}: import cycle not allowed"),
    "bad decrypt": ("output", "bad decrypt\n40{n}:error:1C800064:Provider routines:unpadblock:bad decrypt"
        "|gpg: decryption failed: Bad session key|ValueError: Decryption failed"),
    "not serializable": ("output", "TypeError: Object of type int64 is not JSON serializable"
        "|TypeError: Object of type datetime is not JSON serializable"),
    "unset variable": ("output", "{file}: line {n}: DATA_DIR: unbound variable"
        "|Error: environment variable API_URL is not set|sh: 1: PREFIX: parameter not set"),
    "setup question": ("waiting", "  1. Africa  2. America  3. Asia\nGeographic area:"
        "|Country Name (2 letter code) [AU]:|package name: ({word})"),
    "duplicates": ("test", "AssertionError: Found {n} duplicate rows in {file}"
        "|AssertionError: The list contains duplicates|AssertionError: IDs must be unique"),
    "memory leak": ("test", "AssertionError: Valgrind reported a memory leak"
        "|AssertionError: {n} bytes are definitely lost|AssertionError: Memory leaks detected in {word}"),
    "not running": ("test", "AssertionError: The {word} service is not running"
        "|AssertionError: No running {word} process|AssertionError: nginx should be running"),
    "tolerance": ("test", "AssertionError: Not equal to tolerance rtol=1e-07, atol=0"
        "|AssertionError: The {word} estimate 0.{n} is not within tolerance"
        "|AssertionError: Tensor-likes are not close!"),
    "uncommitted": ("test", "AssertionError: There are uncommitted changes in the repository"
        "|AssertionError: The changes to {file} were not committed"),
    "forbidden library": ("test", "AssertionError: Forbidden import: {word}"
        "|AssertionError: The solution uses the forbidden library {word}"
        "|AssertionError: Importing {word} is not allowed"),
    "no newline": ("test", "AssertionError: {file} must end with a newline"
        "|AssertionError: Missing trailing newline"),
    "no cron job": ("test", "AssertionError: No cron job for {file}"
        "|AssertionError: The crontab has no entry for {word}"
        "|AssertionError: Cron job is not scheduled daily"),
    "image size": ("test", "AssertionError: The image has the wrong dimensions: {n}x600"
        "|AssertionError: Image resolution should be 800x600"),
}
# fmt: on
