package testenv

import "os"

// go test reuses a result until a variable or a file that the tests read has
// changed. It does not see what a TestMain reads, so the inputs of a server that
// was started there are read again when a test uses it.

const assetsVariable = "KUBEBUILDER_ASSETS"

func (s *Server) declareInputs() {
	os.Getenv(assetsVariable)
	if s.rereadFiles != nil {
		s.rereadFiles()
	}
}

func (o Options) readFiles() {
	for _, m := range []*Manifests{o.CRDs, o.Webhooks} {
		if m != nil {
			m.input()
		}
	}
}
