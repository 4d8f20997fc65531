package embedded

import (
	"flag"
	"io"
	"sync"

	"k8s.io/klog/v2"
)

// silenceKlog turns off klog's own output. klog is process-wide and not safe to
// set up while it is in use, so this happens once.
var silenceKlog = sync.OnceFunc(func() {
	var flags flag.FlagSet
	klog.InitFlags(&flags)
	_ = flags.Set("stderrthreshold", "FATAL") // a constant that klog accepts
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
})
