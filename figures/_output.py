from . import _sine_analysis


def publish(study, folder):
    for t in _sine_analysis.analyse(study).tables:
        print(t.text(), end="\n\n")
