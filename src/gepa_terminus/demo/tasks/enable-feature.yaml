category: configuration
difficulty: medium
instruction: |-
  In /app/features.json, turn on the feature called "dark-mode" and add "beta" to the end of its list of
  groups. Leave the other features as they are.
setup: |
  cat > features.json <<'END'
  {"features": [
    {"name": "autosave", "enabled": false, "groups": ["staff"]},
    {"name": "dark-mode", "enabled": false, "groups": ["staff"]}
  ]}
  END
solution: |
  python3 - <<'END'
  import json, pathlib
  path = pathlib.Path("features.json")
  settings = json.loads(path.read_text())
  feature = next(entry for entry in settings["features"] if entry["name"] == "dark-mode")
  feature["enabled"] = True
  feature["groups"].append("beta")
  path.write_text(json.dumps(settings, indent=2))
  END
tests: |
  import json
  from pathlib import Path


  def feature(name):
      return {entry["name"]: entry for entry in json.loads(Path("/app/features.json").read_text())["features"]}[name]


  def test_turned_on():
      assert feature("dark-mode")["enabled"] is True, "the feature is not turned on"


  def test_groups():
      assert feature("dark-mode")["groups"] == ["staff", "beta"], "the new group is not after the existing one"


  def test_other_feature():
      expected = {"name": "autosave", "enabled": False, "groups": ["staff"]}
      assert feature("autosave") == expected, "another feature was changed"
