from gepa_terminus.cli._app import app

app(prog_name="gepa-terminus")
