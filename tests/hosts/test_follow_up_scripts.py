"""A file that was written proves nothing about the script that must follow it."""


def test_a_resume_runs_a_failed_script_again_although_its_file_is_written(hosts_only):
    api, host = hosts_only.api, hosts_only.host()
    params = {"script": "test -e /run/may-reload; echo reloaded >>/run/reloads"}

    run = api.run("configure-file", host.name, params=params, state="failed")
    assert host.read("/etc/test-settings") == b"new\n"
    api.finish(api.steer(run["id"], "resume"), "failed")
    host.sh("touch /run/may-reload")
    api.finish(api.steer(run["id"], "resume"))
    assert host.read("/run/reloads") == b"reloaded\n"

    host.sh("rm /run/may-reload")
    rollback = api.finish(api.steer(run["id"], "rollback"), "failed")
    assert rollback["warnings"][0].startswith("When the run stopped")
    host.sh("touch /run/may-reload")
    assert api.finish(api.steer(rollback["id"], "resume"))["warnings"] == []
    assert host.sh("cat /run/reloads; test ! -e /etc/test-settings") == "reloaded\n" * 2
