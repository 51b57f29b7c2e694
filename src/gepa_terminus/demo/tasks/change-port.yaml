category: configuration
difficulty: easy
instruction: |-
  In /app/server.ini, set the port of the [web] section to 9090. Every other setting must stay as it is.
setup: |
  printf '[metrics]\nport = 8080\n\n[web]\nhost = localhost\nport = 8080\n\n[mail]\nport = 25\n' > server.ini
solution: |
  sed -i '/^\[web\]/,/^$/ s/^port = .*/port = 9090/' server.ini
tests: |
  import configparser


  def settings():
      parser = configparser.ConfigParser()
      parser.read("/app/server.ini")
      return {section: dict(parser[section]) for section in parser.sections()}


  def test_web_port():
      assert settings()["web"]["port"] == "9090", "the web port was not changed"


  def test_other_settings():
      others = settings()
      del others["web"]["port"]
      expected = {"metrics": {"port": "8080"}, "web": {"host": "localhost"}, "mail": {"port": "25"}}
      assert others == expected, "another setting was changed"
