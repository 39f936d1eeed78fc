/* The usual functions, on the x87. */
#pragma once

#define M_PI 3.14159265358979323846

double sqrt(double x);
double fabs(double x);
double floor(double x);
double ceil(double x);
double round(double x);
double sin(double x);
double cos(double x);
double tan(double x);
double log(double x);
double exp(double x);
double atan2(double y, double x);
double pow(double x, double y);
double fmod(double x, double y);
