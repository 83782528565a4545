from django.urls import include, path, re_path

from nodes.teams import oidc, pages
from nodes.teams.api import NAME

users = [
    path("", pages.index, name="list"),
    path("-/add/", pages.edit, name="add"),
    re_path(rf"^(?P<name>{NAME})/$", pages.edit, name="edit"),
    re_path(rf"^(?P<name>{NAME})/link/$", pages.sign_in_link, name="link"),
]
urlpatterns = [
    path("users/", include((users, "user"))),
    path("oidc/", oidc.start, name="oidc"),
    path("oidc/callback/", oidc.callback, name="oidc-callback"),
]
