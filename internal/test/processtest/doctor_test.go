package processtest

import (
	"strings"
	"testing"
)

func TestDoctorExitsByWhatItFinds(t *testing.T) {
	t.Parallel()
	dev, shell := startDev(t)
	if report := shell.Run(t, "doctor").ExpectSuccess(); strings.Count(report, "messages crossed") != 3 {
		t.Errorf("not every transport carried messages:\n%s", report)
	}
	expectFailure := func(words string, env ...string) {
		t.Helper()
		doctor := shell.With(env...).Run(t, "doctor")
		doctor.ExpectFailure("1 of the checks failed")
		if !strings.Contains(doctor.Stdout.String(), words) {
			t.Errorf("the report lacks %q:\n%s", words, doctor.Stdout.String())
		}
	}
	expectFailure("FAIL  broker  api key", "CULVERT_API_KEY=wrong")
	dev.Stop()
	expectFailure("FAIL  broker  reach")
}
