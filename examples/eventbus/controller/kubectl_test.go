package controller

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestKubectlShowsWhatAUserExpects(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("kubectl"); err != nil {
		t.Skip("needs kubectl")
	}
	c := newCluster(t, shared)
	dir := t.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, c.server.Kubeconfig(), 0o600))
	kubectl := func(args ...string) string {
		args = append([]string{"--kubeconfig", kubeconfig, "--cache-dir", dir, "--namespace", c.namespace}, args...)
		out, err := exec.CommandContext(t.Context(), "kubectl", args...).CombinedOutput()
		if err != nil {
			return "failed: " + string(out)
		}
		return string(out)
	}
	wait := func(timeout string) string {
		return kubectl("wait", "--for=condition=Ready", "eventbuses/a", "--timeout", timeout)
	}
	const met, notMet = "^\\w+.eventbus.example.com/a condition met", "^failed: .*(timed out|condition not met)"

	stop := c.run(c.server.Config(), app.Flags{})
	c.do(c.rollOut("a", testenv.RolloutHeld), c.create(native("a")), c.create(subscriber("audit", "a")))
	c.await(c.has("a", status.Ready, "False/RollingOut"))
	assert.Regexp(t, notMet, wait("0"))
	assert.Regexp(t, `^NAME +URL +READY +REASON +PAUSED +AGE\na +nats://eventbus-a.`+c.namespace+`.svc:4222 +False +RollingOut +\d\w+\n$`, kubectl("get", "eventbuses"))
	assert.Regexp(t, `^NAME +(?i:EventBus) +AGE\naudit +a +\d\w+\n$`, kubectl("get", "subscribers"))
	c.do(c.rollOut("a", testenv.RolloutComplete))
	assert.Regexp(t, met, wait("60s"))

	// Ready is still True, but for a spec that is gone.
	stop()
	c.do(c.patch(native("a"), toExternal))
	assert.Regexp(t, notMet, wait("0"))
	c.run(c.server.Config(), app.Flags{})
	assert.Regexp(t, met, wait("60s"))

	c.do(c.patch(native("a"), `{"spec":{"paused":true}}`))
	c.await(c.has("a", status.Paused, "True/Paused"))
	assert.Regexp(t, `\na +`+externalURL+` +True +Succeeded +True +\d`, kubectl("get", "eventbuses"))

	c.do(c.delete(native("a")))
	c.await(c.has("a", status.Ready, "False/InUse"))
	assert.Regexp(t, `False +InUse +\d\w+ +deletion waits for Subscriber audit\n`, kubectl("get", "eventbuses", "-o", "wide"))
}
