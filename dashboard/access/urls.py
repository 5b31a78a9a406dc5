"""The routes of signing in and out."""

from django.urls import path

from dashboard.access import views

urlpatterns = [
    path("sign-in/", views.sign_in, name="sign-in"),
    path("sign-out/", views.sign_out, name="sign-out"),
    path("signed-out/", views.signed_out, name="signed-out"),
    path("viewer", views.viewer, name="viewer"),
    path("rights", views.rights, name="rights"),
]
