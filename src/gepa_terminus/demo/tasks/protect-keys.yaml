category: configuration
difficulty: easy
instruction: |-
  In /app/keys, let only the owner read and write the .key files. Let everyone read the .pub files, and
  only the owner write them. Grant nothing else on either kind.
setup: |
  mkdir keys
  for name in mail web; do echo placeholder | tee "keys/$name.key" > "keys/$name.pub"; done
  chmod 666 keys/*
solution: |
  chmod 600 keys/*.key
  chmod 644 keys/*.pub
tests: |
  from pathlib import Path


  def modes(extension):
      return {f"{Path(f'/app/keys/{name}.{extension}').stat().st_mode & 0o7777:o}" for name in ("mail", "web")}


  def test_private_keys():
      assert modes("key") == {"600"}, f"the private keys have mode {sorted(modes('key'))}"


  def test_public_keys():
      assert modes("pub") == {"644"}, f"the public keys have mode {sorted(modes('pub'))}"
