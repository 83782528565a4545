from functools import partial

from django import forms
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from controlplane.accounts import actions
from controlplane.accounts.actor import Actor
from controlplane.accounts.models import ApiToken
from controlplane.errors import Refusal
from controlplane.installation import public_url
from controlplane.pages.forms import PageForm, render_form
from controlplane.pages.lists import page_of


class TokenForm(PageForm):
    days = forms.IntegerField(label="Lifetime in days", initial=actions.TOKEN_DAYS)


@login_not_required
@require_safe
def sign_in(request: HttpRequest) -> HttpResponse:
    if "HX-Request" in request.headers:  # a poll outlived its sign-in; this page must not be swapped in
        return HttpResponseClientRefresh()
    if request.user.is_authenticated:
        return redirect("overview")
    return render(request, "accounts/sign_in.html")


@login_not_required
@never_cache
@require_GET  # not HEAD, with which a link preview would spend the link
def sign_in_with_link(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        user = actions.spend_sign_in_link(secret, actor_for=partial(Actor.of, request))
    except Refusal as refusal:
        return render(request, "accounts/sign_in.html", {"refusal": refusal}, status=refusal.status)
    auth.login(request, user)
    return redirect("overview")


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("sign-in")


@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    actor, form, secret = Actor.of(request), TokenForm(request), ""
    assert actor.user
    if form.is_valid():
        with form.showing_refusal():
            secret = actions.issue_token(actor.user, form.cleaned_data["days"], actor=actor)
    page = page_of(request, ApiToken.objects.filter(user=actor.user).order_by("-id"))
    return render_form(request, "accounts/tokens.html", form, secret=secret, page=page, url=public_url())
