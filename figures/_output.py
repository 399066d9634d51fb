from . import _image_tables, _sine_analysis


def publish(study, folder):
    for t in (_sine_analysis if study.experiment == "sine" else _image_tables).analyse(study).tables:
        print(t.text(), end="\n\n")
