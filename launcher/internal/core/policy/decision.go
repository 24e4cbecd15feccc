package policy

// A Verdict names the rule that settled a question.
type Verdict string

// Allowed is the only verdict that is not a refusal, so an empty one refuses.
const Allowed Verdict = "allowed"

// A Decision is a verdict, and for a refusal its reason in the user's terms.
type Decision struct {
	Verdict Verdict
	Reason  string
}

// Allow is the decision to go ahead.
func Allow() Decision { return Decision{Verdict: Allowed} }

// Refuse is the decision not to.
func Refuse(verdict Verdict, reason string) Decision { return Decision{verdict, reason} }

// Refused reports whether the answer is no.
func (d Decision) Refused() bool { return d.Verdict != Allowed }
