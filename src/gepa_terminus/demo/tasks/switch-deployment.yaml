category: configuration
difficulty: medium
instruction: |-
  /app/current is a symbolic link to the live deployment. Point it at /app/deployments/green instead,
  without changing anything inside /app/deployments.
setup: |
  mkdir -p deployments/blue deployments/green
  touch deployments/blue/app.py deployments/green/app.py
  ln -s /app/deployments/blue current
solution: |
  ln -sfn /app/deployments/green current
tests: |
  from pathlib import Path

  CURRENT, DEPLOYMENTS = Path("/app/current"), Path("/app/deployments")


  def test_link():
      assert CURRENT.is_symlink(), "the link was removed, or replaced by a copy"
      assert CURRENT.resolve() == DEPLOYMENTS / "green", f"the link leads to {CURRENT.resolve()}"


  def test_deployments():
      found = sorted(str(path.relative_to(DEPLOYMENTS)) for path in DEPLOYMENTS.glob("*/*"))
      assert found == ["blue/app.py", "green/app.py"], f"the deployments were changed: {found}"
