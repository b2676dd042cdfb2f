import unittest

from grades import mean, median, passed


class GradesTest(unittest.TestCase):
    def test_mean(self):
        self.assertEqual(mean([40, 60, 80]), 60)

    def test_median_of_an_odd_number(self):
        self.assertEqual(median([90, 10, 70]), 70)

    def test_median_of_an_even_number(self):
        self.assertEqual(median([80, 20, 60, 40]), 50)

    def test_passed(self):
        self.assertEqual(passed([49, 50, 51]), [50, 51])
