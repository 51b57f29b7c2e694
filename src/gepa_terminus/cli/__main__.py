from gepa_terminus.cli.app import app

app(prog_name="gepa-terminus")
